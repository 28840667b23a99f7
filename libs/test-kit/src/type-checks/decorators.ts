// What must and must not compile. `npm run typecheck` is the test.
import { applyDecorators } from '@nestjs/common';
import {
  Bulkhead,
  CircuitBreaker,
  createPolicy,
  Fallback,
  Resilient,
  Retry,
  type RetryOptions,
  Timeout,
} from 'nestjs-breakwater';
import { Observable, of } from 'rxjs';

const Guarded = (): MethodDecorator => applyDecorators(Retry(), Timeout('2s'));

export class Client {
  @Retry()
  async promise<Value>(value: Value): Promise<Value> {
    return value;
  }

  @Fallback((_error, sku: string) => sku.length)
  observable(sku: string): Observable<number> {
    return of(sku.length);
  }

  @Guarded()
  async composed(): Promise<void> {}

  // @ts-expect-error A synchronous method cannot wait for a retry.
  @Retry()
  synchronous(): number {
    return 1;
  }
}

const fromConfig: RetryOptions = { maxAttempts: 2 };
const GuardedClass = (): ClassDecorator => applyDecorators(CircuitBreaker(), Bulkhead());

@Retry(fromConfig)
@Timeout('2s')
@Resilient('stock')
@GuardedClass()
export abstract class Covered<Item> {
  protected constructor(readonly items: Item[]) {}

  // @ts-expect-error Nor can a static one, though its target is a class.
  @Timeout('2s')
  static synchronous(): number {
    return 1;
  }

  // @ts-expect-error A property is no method.
  @Retry()
  readonly load = async (): Promise<void> => {};
}

// @ts-expect-error Only a method can be idempotent.
@Retry({ idempotent: true })
// @ts-expect-error The same holds for a named policy.
@Resilient('stock', { idempotent: true })
// @ts-expect-error One fallback cannot answer for every method.
@Fallback({ value: 1 })
export class NotCovered {
  async call(): Promise<void> {}
}

export const plain: Promise<number> = createPolicy({ retry: {} }).execute(() => 1);
// @ts-expect-error The fallback's type is part of the result.
export const substituted: Promise<number> = createPolicy({ fallback: { value: null } }).execute(() => 1);
