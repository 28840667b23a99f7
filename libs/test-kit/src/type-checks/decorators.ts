// What must and must not compile. `npm run typecheck` is the test.
import { applyDecorators } from '@nestjs/common';
import { createPolicy, Fallback, Retry, Timeout } from 'nestjs-breakwater';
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

export const plain: Promise<number> = createPolicy({ retry: {} }).execute(() => 1);
// @ts-expect-error The fallback's type is part of the result.
export const substituted: Promise<number> = createPolicy({ fallback: { value: null } }).execute(() => 1);
