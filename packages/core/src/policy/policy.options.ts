import type { z } from 'zod';
import { type BulkheadOptions, bulkheadSchema } from '../bulkhead/bulkhead.options.js';
import {
  type CircuitBreakerOptions,
  circuitBreakerSchema,
} from '../circuit-breaker/circuit-breaker.options.js';
import { settingsObject } from '../options/parse-options.js';
import { callback } from '../options/values.js';
import { type RateLimitOptions, rateLimitSchema } from '../rate-limit/rate-limit.options.js';
import { type RetryOptions, retrySchema } from '../retry/retry.options.js';
import type { Duration } from '../time/duration.js';
import { type TimeoutOptions, timeoutSchema } from '../timeout/timeout.options.js';

/** The settings for one dependency. A key that is present switches its policy on; `{}` takes the defaults. */
export interface PolicyOptions {
  readonly retry?: Omit<RetryOptions, 'name' | 'idempotent'>;
  /** A bare duration limits each attempt. */
  readonly timeout?: Duration | false | Omit<TimeoutOptions, 'name'>;
  readonly circuitBreaker?: Omit<CircuitBreakerOptions, 'name'>;
  readonly bulkhead?: Omit<BulkheadOptions, 'name'>;
  readonly rateLimit?: Omit<RateLimitOptions, 'name'>;
  /** What `failureContext` and the log say of the arguments. Default: their shapes, never their values. */
  readonly describeArgs?: (...args: never[]) => unknown;
}

export const policyShape = {
  retry: retrySchema,
  timeout: timeoutSchema,
  circuitBreaker: circuitBreakerSchema,
  bulkhead: bulkheadSchema,
  rateLimit: rateLimitSchema,
  describeArgs: callback<(...args: never[]) => unknown>(),
};

export const policySchema = settingsObject(policyShape);

export type ParsedPolicy = z.output<typeof policySchema>;
