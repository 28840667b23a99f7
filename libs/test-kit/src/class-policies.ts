// What the tests of decorators on a class share.
import type { Type } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, currentCall, Retry } from 'nestjs-breakwater';
import { failureOf, refused } from './fixtures.js';
import { startContext, type TestAppOptions, type TestContext } from './nest-app.js';

export const retry = Retry({ delay: 0 });
export const touchyBreaker = CircuitBreaker({ consecutiveFailures: 1, openFor: '1h' });
export const oneAtOnce = Bulkhead({ maxConcurrent: 1 });

/** Gives the number of the attempt that succeeds, which is the second. */
export function secondAttempt(): number {
  if (currentCall().attempt < 2) throw refused();
  return currentCall().attempt;
}

export async function codeOf(promise: Promise<unknown>): Promise<unknown> {
  return ((await failureOf(promise)) as { code?: unknown }).code;
}

/** Starts an app with this provider, whose instance is `client`. */
export async function start<Client>(
  type: Type<Client>,
  options: TestAppOptions = {},
): Promise<TestContext & { readonly client: Client }> {
  const context = await startContext({ ...options, providers: [type, ...(options.providers ?? [])] });
  return { ...context, client: context.app.get(type) };
}
