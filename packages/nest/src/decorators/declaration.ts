import type { Observable } from 'rxjs';
import type { Blueprint } from '../../../core/src/policy/blueprint.js';
import type { Runtime } from '../../../core/src/runtime/runtime.js';
import { GuardedMethod } from '../binding/guarded-method.js';

/** What one decorator said. Options are checked when the app starts, where all faults can be listed. */
export interface Declaration {
  readonly decorator:
    'Retry' | 'Timeout' | 'CircuitBreaker' | 'RateLimit' | 'Bulkhead' | 'Fallback' | 'Resilient' | 'Tool';
  readonly options: unknown;
  /** For a decorator of another package: its changes to what the others said. */
  readonly amend?: (blueprint: Blueprint, runtime: Runtime) => Blueprint;
}

/** Decorates a method that returns a promise or an Observable. A synchronous method does not compile. */
export interface AsyncMethodDecorator {
  <Method extends (...args: never[]) => PromiseLike<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void;
  <Method extends (...args: never[]) => Observable<unknown>>(
    target: object,
    key: string | symbol,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void;
}

export function declare(
  decorator: Declaration['decorator'],
  options: unknown,
  amend?: Declaration['amend'],
): AsyncMethodDecorator {
  return (target: object, key: string | symbol, descriptor: PropertyDescriptor) => {
    GuardedMethod.of(target, key, descriptor, decorator).declare({ decorator, options, amend });
  };
}
