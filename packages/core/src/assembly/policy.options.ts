import type * as z from 'zod/mini';
import type { DescribeArgs } from '../../../errors/src/internal.js';
import { callback, settingsObject } from '../../../options/src/internal.js';
import type { Duration } from '../../../platform/src/internal.js';
import type { BulkheadOptions } from '../policies/bulkhead/bulkhead.options.js';
import type { CircuitBreakerOptions } from '../policies/circuit-breaker/circuit-breaker.options.js';
import type { CoalesceOptions } from '../policies/coalesce/coalesce.options.js';
import type { FailureTest } from '../policies/fail-when/fail-when.options.js';
import type { HedgeOptions } from '../policies/hedge/hedge.options.js';
import type { RateLimitOptions } from '../policies/rate-limit/rate-limit.options.js';
import type { RetryOptions } from '../policies/retry/retry.options.js';
import type { TimeoutOptions } from '../policies/timeout/timeout.options.js';
import type { NamedSettings } from '../runtime/runtime.js';
import { POLICIES } from './policy-list.js';

/** The settings for one dependency. A key that is present switches its policy on; `{}` takes the defaults. */
export interface PolicyOptions {
  readonly retry?: Omit<RetryOptions, 'name' | 'idempotent' | 'idempotencyKey'>;
  /** A bare duration limits each attempt. */
  readonly timeout?: Duration | false | Omit<TimeoutOptions, 'name'>;
  readonly circuitBreaker?: Omit<CircuitBreakerOptions, 'name'>;
  readonly bulkhead?: Omit<BulkheadOptions, 'name'>;
  readonly rateLimit?: Omit<RateLimitOptions, 'name'>;
  /** It applies only to calls that are idempotent. */
  readonly hedge?: Omit<HedgeOptions, 'name' | 'idempotent'>;
  readonly coalesce?: Omit<CoalesceOptions, 'name'>;
  readonly failWhen?: FailureTest;
  /** What `failureContext` and the log say of the arguments. Default: their shapes, never their values. */
  readonly describeArgs?: (...args: never[]) => unknown;
}

export const policyShape = {
  ...Object.fromEntries(
    POLICIES.flatMap(({ name, namedSchema }) => (namedSchema ? [[name, namedSchema]] : [])),
  ),
  describeArgs: callback<DescribeArgs>(),
};

export const policySchema: z.ZodMiniType<NamedSettings> = settingsObject(policyShape);
