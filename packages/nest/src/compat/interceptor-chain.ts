// Nest lists a handler's interceptors in one place, and runs the handler through them in another.
import type { ExecutionContext, Type } from '@nestjs/common';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { InterceptorsConsumer } from '@nestjs/core/interceptors/interceptors-consumer.js';
import { InterceptorsContextCreator } from '@nestjs/core/interceptors/interceptors-context-creator.js';
import { processWide, sharedKey, wrap } from '../../../platform/src/internal.js';

export const ARRANGE = Symbol.for(sharedKey('arrange'));
export const RANK = Symbol.for(sharedKey('rank'));

/** An interceptor that can filter and reorder the interceptors of a handler. */
export interface Arranging {
  /** The position among the library's interceptors. The lowest is outermost. */
  readonly [RANK]: number;
  [ARRANGE](interceptors: readonly object[], controller: object, handler: object): readonly object[];
}

const isOurs = (interceptor: object): interceptor is Arranging => ARRANGE in interceptor;

export function oursFirst(interceptors: readonly object[]): object[] {
  const ours = interceptors.filter(isOurs).toSorted((a, b) => a[RANK] - b[RANK]);
  return [...ours, ...interceptors.filter((each) => !isOurs(each))];
}

/** Whether Nest, asked for the interceptors of a handler, lets ours arrange them. */
export function isChainPatched(): boolean {
  const probe = { intercept: () => undefined, [ARRANGE]: () => [] };
  const config = { getGlobalInterceptors: () => [probe], getGlobalRequestInterceptors: () => [] };
  return (
    new InterceptorsContextCreator({} as never, config as never).create({}, () => undefined, '').length === 0
  );
}

/** Runs an HTTP handler, with its interceptors and pipes, once the guards have let its request through. */
type AfterGuards = (request: unknown, proceed: () => unknown) => unknown;

type Handle = () => Promise<unknown>;
type InterceptArgs = [unknown, unknown[], object, () => unknown, Handle, string];

/** The same for a message's handler, which it may wrap. */
type AfterMessageGuards = (
  context: ExecutionContext,
  handle: Handle,
  proceed: (handle: Handle) => unknown,
) => unknown;

export function messageContextOf(args: unknown[], type?: Type, handler?: () => unknown): ExecutionContext {
  const context = new ExecutionContextHost(args, type, handler);
  context.setType('rpc');
  return context;
}

/** The patches are made once, and do nothing in an app that has no such interceptor. */
export function patchInterceptorChain(
  afterGuards: AfterGuards,
  afterMessageGuards: AfterMessageGuards,
): void {
  processWide('interceptor-chain', () => {
    wrap(InterceptorsContextCreator.prototype, 'create', (creator, args, create) => {
      const interceptors = create.apply(creator, args) as object[];
      return interceptors
        .filter(isOurs)
        .reduce<readonly object[]>(
          (list, ours) => ours[ARRANGE](list, args[0] as object, args[1] as object),
          interceptors,
        );
    });
    wrap(InterceptorsConsumer.prototype, 'intercept', (consumer, args, intercept) => {
      const [, handlerArgs, instance, handler, handle, type] = args as InterceptArgs;
      if (type === 'rpc') {
        const context = messageContextOf(handlerArgs, instance.constructor as Type, handler);
        return afterMessageGuards(context, handle, (wrapped) =>
          intercept.apply(consumer, args.with(4, wrapped)),
        );
      }
      const proceed = (): unknown => intercept.apply(consumer, args);
      return type === 'http' ? afterGuards(handlerArgs[0], proceed) : proceed();
    });
  });
}
