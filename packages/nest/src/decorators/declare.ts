import type { Observable } from 'rxjs';
import type { Declaration } from '../binding/declaration.js';
import { GuardedMethod } from '../binding/guarded-method.js';

/** Decorates a method that returns a promise or an Observable, or is `async *`. A synchronous method does not compile. */
export interface AsyncMethodDecorator {
  <Method extends (...args: never[]) => PromiseLike<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void;
  <Method extends (...args: never[]) => Observable<unknown> | AsyncIterable<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void;
}

export function declare(
  decorator: string,
  options: unknown,
  amend?: Declaration['amend'],
): AsyncMethodDecorator {
  return (target: object, key: string | symbol, descriptor: PropertyDescriptor) => {
    GuardedMethod.of(target, key, descriptor, decorator).declare({ decorator, options, amend });
  };
}
