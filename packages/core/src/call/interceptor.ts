import type { Call } from './call.js';

/** The rest of the chain. It rejects; it never throws. */
export type Next = (call: Call) => Promise<unknown>;

/** One policy. It decides whether, when and how often `next` runs. */
export interface Interceptor {
  intercept(call: Call, next: Next): Promise<unknown>;
}

/** Links interceptors, outermost first, around the method. */
export function chainOf(interceptors: readonly Interceptor[]): Next {
  return interceptors.reduceRight<Next>(
    (next, interceptor) => (call) => interceptor.intercept(call, next),
    (call) => call.attempt.run(),
  );
}
