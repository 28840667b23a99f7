import type { CallHandler } from '@nestjs/common';
import { MetadataScanner, type ModulesContainer } from '@nestjs/core';
import { Observable, type Subscription } from 'rxjs';
import {
  buildOperation,
  type Call,
  type CallOptions,
  currentScope,
  type Operation,
  runInScope,
  type Runtime,
} from '../../../core/src/internal.js';
import { classOf, registrationsIn } from '../compat/providers.js';
import type { Binder } from './binder.js';

type Class = (abstract new () => unknown) & { readonly prototype: Record<string, object> };

/** A method that Nest calls for a request or a message. */
export interface Handler {
  readonly type: Class;
  readonly key: string;
  readonly method: object;
  /** `Class.method`. */
  readonly name: string;
}

export function handlersIn(modules: ModulesContainer): Handler[] {
  const types = registrationsIn(modules, ['controllers', 'providers']).map(
    (each) => classOf(each) as Class | undefined,
  );
  return [...new Set(types)].flatMap((type) =>
    type?.prototype
      ? new MetadataScanner()
          .getAllMethodNames(type.prototype)
          .map((key) => ({ type, key, method: type.prototype[key]!, name: `${type.name}.${key}` }))
      : [],
  );
}

/** Runs a handler as a call, so that it has an idempotency key and all that it does is accounted for. */
export class HandlerCall {
  private readonly own: Operation | undefined;
  private readonly operation: Operation;

  constructor({ type, key, name }: Handler, binder: Binder, runtime: Runtime) {
    const isOfType = (subject: object): boolean =>
      [subject, Object.getPrototypeOf(subject)].includes(type.prototype);
    this.own = binder
      .providedMethods()
      .find(({ subject, method }) => method.key === key && isOfType(subject))?.operation;
    this.operation =
      this.own ??
      buildOperation(runtime, { operation: name, options: {}, isSilent: true, placeOf: () => name });
  }

  get idempotent(): boolean {
    return this.operation.idempotent;
  }

  /** `run` calls the handler, and ends when that has. */
  execute(
    run: () => Promise<unknown>,
    options: CallOptions = {},
    onCall: (call: Call) => void = () => undefined,
  ): Promise<unknown> {
    return this.own
      ? this.own.withOptions(options, onCall, run)
      : this.operation.execute({ self: undefined, args: [], run }, options);
  }

  /** `onCall` is told of the handler's own guarded call, if it has policies. */
  run(next: CallHandler, options: CallOptions, onCall: (call: Call) => void): Observable<unknown> {
    return new Observable((subscriber) => {
      const scope = currentScope();
      let subscription: Subscription | undefined;
      const run = (): Promise<void> =>
        new Promise((complete, error) => {
          const onValue = (value: unknown): void => runInScope(scope, () => subscriber.next(value));
          subscription = next.handle().subscribe({ next: onValue, error, complete });
          subscription.add(complete);
        });
      this.execute(run, options, onCall).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      return () => subscription?.unsubscribe();
    });
  }
}
