import type { Observable } from 'rxjs';
import { coverClass } from '../binding/cover-class.js';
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

/** Decorates such a method, or a class. On a class it covers each `async` method that has no such decorator itself. */
export interface ClassOrMethodDecorator extends AsyncMethodDecorator {
  (target: NewableFunction): void;
}

export function declareOnClassOrMethod(decorator: string, options: unknown): ClassOrMethodDecorator {
  const onMethod = declare(decorator, options);
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (key === undefined)
      coverClass((target as NewableFunction).prototype as object, { decorator, options });
    else onMethod(target, key, descriptor!);
  };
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
