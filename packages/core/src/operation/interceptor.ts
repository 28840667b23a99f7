import type { Attempt } from '../call/attempt.js';
import type { Pending } from '../call/outcome.js';
import { runMethod } from '../call/run-method.js';

/** The rest of the pipeline. It rejects; it never throws. Each attempt may be given to it once. */
export type Next = (attempt: Attempt) => Pending;

/** One policy in a pipeline. It decides whether, when and how often `next` runs. */
export interface Interceptor {
  intercept(attempt: Attempt, next: Next): Pending;
}

/** Links interceptors, outermost first, around the method. */
export function chainOf(interceptors: readonly Interceptor[]): Next {
  return interceptors.reduceRight<Next>(
    (next, interceptor) => (attempt) => interceptor.intercept(attempt, next),
    runMethod,
  );
}
