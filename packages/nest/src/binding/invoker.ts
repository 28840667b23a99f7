import { types } from 'node:util';
import { isObservable, lastValueFrom } from 'rxjs';
import { ConfigurationError } from '../../../core/src/index.js';
import {
  alsoAsGenerator,
  guardGenerator,
  isAsyncGeneratorFunction,
  type Operation,
  type Owner,
  type Work,
} from '../../../core/src/internal.js';
import { isAsyncIterable, read } from '../../../platform/src/internal.js';
import type { MethodPlace } from '../compat/route-metadata.js';
import type { Binding } from './binding.js';
import type { GuardedMethod, Method } from './guarded-method.js';
import { LazyQueryCall } from './lazy-query.js';
import { guardObservable } from './observable-work.js';

/** Calls a guarded method, and returns what its signature promises. */
export type Invoker = (binding: Binding, self: unknown, args: unknown[]) => unknown;

export const returnTypeOf = ({ host, key }: MethodPlace): unknown =>
  Reflect.getMetadata('design:returntype', host, key);

const returnsObservable = (method: GuardedMethod): boolean =>
  typeof read(returnTypeOf(method), 'prototype', 'subscribe') === 'function';

export function isStreamMethod(method: GuardedMethod): boolean {
  return isAsyncGeneratorFunction(method.original) || returnsObservable(method);
}

export function invokerFor(method: GuardedMethod): Invoker {
  if (isAsyncGeneratorFunction(method.original)) {
    return (binding, self, args) =>
      guardGenerator(() => binding.operationOf(method), {
        self,
        args,
        owner: binding,
        run: () => method.body.apply(self, args),
      });
  }
  if (returnsObservable(method)) {
    return (binding, self, args) =>
      guardObservable(() => binding.operationOf(method), {
        method: method.body,
        self,
        args,
        owner: binding,
      });
  }
  const isPromise =
    types.isAsyncFunction(method.original) ||
    typeof read(returnTypeOf(method), 'prototype', 'then') === 'function';
  return isPromise ? promiseInvoker(method, method.body) : undeclaredInvoker(method);
}

class PromiseWork implements Work {
  constructor(
    private readonly method: Method,
    readonly self: unknown,
    readonly args: unknown[],
    readonly owner: Owner,
  ) {}

  run(): unknown {
    return this.method.apply(this.self, this.args);
  }

  adopt(substitute: unknown): unknown {
    return isObservable(substitute) ? lastValueFrom(substitute) : substitute;
  }
}

function promiseInvoker(
  method: GuardedMethod,
  body: Method,
  mayBeLazy = false,
): (...args: Parameters<Invoker>) => Promise<unknown> {
  return (binding, self, args) => {
    let operation: Operation;
    try {
      operation = binding.operationOf(method);
    } catch (error) {
      return Promise.reject(error);
    }
    const work = new PromiseWork(body, self, args, binding);
    return mayBeLazy ? new LazyQueryCall(operation, work).start() : operation.execute(work);
  };
}

/**
 * With an inferred or type-only return type, the method is taken to give a promise. A refused call never
 * runs it, so an Observable cannot be told apart in time: that is an error, not a guess.
 */
function undeclaredInvoker(method: GuardedMethod): Invoker {
  let seen: 'promise' | 'observable' | 'generator' | undefined;
  const refuse = (): never => {
    throw new ConfigurationError(
      `${method.host.constructor.name}.${String(method.key)} returns an Observable, but its decorators cannot see that; ` +
        "declare the return type as Observable<T>, and import it with `import { Observable } from 'rxjs'`, not `import type`.",
    );
  };
  function body(this: unknown, ...args: unknown[]): unknown {
    const result = method.body.apply(this, args);
    seen = isObservable(result) ? 'observable' : isAsyncIterable(result) ? 'generator' : 'promise';
    return seen === 'observable' ? refuse() : result;
  }
  const invoke = promiseInvoker(method, body, true);

  return (binding, self, args) => {
    const outcome = invoke(binding, self, args);
    if (seen === 'promise') return outcome;
    const reject = (): never => {
      outcome.catch(() => undefined);
      return refuse();
    };
    if (seen === 'observable') return reject();
    return alsoAsGenerator(seen ? outcome : Object.assign(outcome, { pipe: reject, subscribe: reject }));
  };
}
