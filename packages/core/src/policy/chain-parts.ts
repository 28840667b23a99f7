import { BulkheadInterceptor } from '../bulkhead/bulkhead.interceptor.js';
import { poolSettings } from '../bulkhead/bulkhead.options.js';
import type { Pool } from '../bulkhead/pool.js';
import type { Interceptor } from '../call/interceptor.js';
import { CircuitBreakerInterceptor } from '../circuit-breaker/circuit-breaker.interceptor.js';
import { circuitSettings } from '../circuit-breaker/circuit-breaker.options.js';
import { FallbackInterceptor } from '../fallback/fallback.interceptor.js';
import { fallbackKindOf } from '../fallback/fallback.options.js';
import { createSubstitute } from '../fallback/substitute.js';
import { ConfigurationError } from '../options/configuration-error.js';
import { overlay } from '../options/parse-options.js';
import { RateLimitInterceptor } from '../rate-limit/rate-limit.interceptor.js';
import { rateOf } from '../rate-limit/rate-limit.options.js';
import { RetryInterceptor } from '../retry/retry.interceptor.js';
import { budgetSettings, retrySettings } from '../retry/retry.options.js';
import type { Runtime } from '../runtime/runtime.js';
import { AttemptTimeoutInterceptor } from '../timeout/attempt-timeout.interceptor.js';
import { DEFAULT_ATTEMPT_TIMEOUT_MS } from '../timeout/timeout.options.js';
import { TotalTimeoutInterceptor } from '../timeout/total-timeout.interceptor.js';
import { type Blueprint, isSwitchedOn, type PolicyKind, resolve } from './blueprint.js';
import type { EffectiveSettings } from './effective-settings.js';

interface TimeLimits {
  readonly label: string;
  readonly attempt: number;
  readonly total: number;
  readonly isDefault: boolean;
}

/** Makes each interceptor that the blueprint switches on. */
export class ChainParts {
  /** Filled in as the parts are made. */
  readonly settings: EffectiveSettings;
  private readonly limits: TimeLimits;
  private pool: Pool | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly blueprint: Blueprint,
  ) {
    const { attempt, total } = (this.limits = this.timeLimits());
    const fallbacks = (blueprint.fallbacks ?? []).map(fallbackKindOf);
    this.settings = { timeout: { attempt, total }, rateLimits: [], fallbacks };
  }

  fallback(): Interceptor | undefined {
    const place = this.blueprint.placeOf('fallback');
    const substitutes = this.blueprint.fallbacks?.map((options) => createSubstitute(options, place));
    if (this.settings.fallbacks.filter((kind) => kind === 'stale').length > 1) {
      throw new ConfigurationError(`${place}: stale is used more than once; keep one.`);
    }
    return substitutes?.length ? new FallbackInterceptor(substitutes) : undefined;
  }

  totalTimeout(): Interceptor | undefined {
    const { label, total } = this.limits;
    return total === Infinity ? undefined : new TotalTimeoutInterceptor(label, total);
  }

  retry(): Interceptor | undefined {
    if (!this.has('retry')) return undefined;
    const claim = resolve(this.runtime, this.blueprint, 'retry');
    const settings = retrySettings(claim.options, claim.place);
    const budget = this.runtime.budgets.obtain(claim, budgetSettings(claim.options));
    this.settings.retry = {
      ...settings,
      name: claim.label,
      budget: budget.settings,
      hasRetryOn: claim.options.retryOn !== undefined,
    };
    return new RetryInterceptor(claim.label, settings, budget, overlay(this.blueprint.retry));
  }

  circuitBreaker(): Interceptor | undefined {
    if (!this.has('circuitBreaker')) return undefined;
    const claim = resolve(this.runtime, this.blueprint, 'circuitBreaker');
    if (this.blueprint.circuitBreaker?.shared && claim.name === undefined) {
      throw new ConfigurationError(
        `${claim.place}: shared needs a name, by which the processes know the circuit; add one.`,
      );
    }
    const breaker = this.runtime.breakers.obtain(claim, circuitSettings(claim.options, claim.place));
    this.settings.circuitBreaker = { ...breaker.settings, name: breaker.name };
    return new CircuitBreakerInterceptor(breaker, claim.options.key, this.limits.attempt);
  }

  /** The longest span first: a wait at a later limit then shifts its starts by little. */
  rateLimits(): Interceptor[] {
    if (!this.has('rateLimit')) return [];
    const { runtime, blueprint } = this;
    return [blueprint.rateLimit, ...(blueprint.furtherRateLimits ?? [])]
      .map((rateLimit) => {
        const claim = resolve(runtime, { ...blueprint, rateLimit }, 'rateLimit');
        const { key, maxWait = 0 } = claim.options;
        const limit = runtime.limits.obtain(claim, rateOf(claim.options, claim.place));
        this.settings.rateLimits.push({ ...limit.rate, name: limit.name });
        return new RateLimitInterceptor(limit, key, maxWait);
      })
      .toSorted((a, b) => b.limit.rate.per - a.limit.rate.per);
  }

  bulkhead(): Interceptor | undefined {
    if (!this.has('bulkhead')) return undefined;
    const claim = resolve(this.runtime, this.blueprint, 'bulkhead');
    this.pool = this.runtime.pools.obtain(claim, poolSettings(claim.options));
    this.settings.bulkhead = { ...this.pool.settings, name: this.pool.name };
    return new BulkheadInterceptor(this.pool);
  }

  attemptTimeout(): Interceptor | undefined {
    const { label, attempt, isDefault } = this.limits;
    return attempt === Infinity ? undefined : new AttemptTimeoutInterceptor(label, attempt, isDefault);
  }

  /** Last, since it needs the names and the pool of the others. */
  fault(): Interceptor | undefined {
    const { retry, circuitBreaker, bulkhead, rateLimits } = this.settings;
    const { operation, policy, tool } = this.blueprint;
    const names = [
      operation,
      policy,
      tool?.id,
      this.limits.label,
      ...[retry, circuitBreaker, bulkhead, ...rateLimits].map((part) => part?.name),
    ];
    return this.runtime.chaos.interceptorFor(
      [...new Set(names)].filter((name) => name !== undefined),
      this.pool,
    );
  }

  private has(kind: PolicyKind): boolean {
    return isSwitchedOn(this.runtime, this.blueprint, kind);
  }

  private timeLimits(): TimeLimits {
    const { runtime, blueprint } = this;
    // A retry or a breaker marks an outside call, and none of those goes without a timeout.
    const callsOut = this.has('retry') || this.has('circuitBreaker');
    const name = blueprint.timeout?.name ?? blueprint.policy ?? this.nameWithTimeout();
    const { label, options } = resolve(runtime, blueprint, 'timeout', name);
    if (!callsOut && !this.has('timeout'))
      return { label, attempt: Infinity, total: Infinity, isDefault: false };

    const isDefault = options.attempt === undefined && (callsOut || options.total === undefined);
    const attempt = isDefault ? DEFAULT_ATTEMPT_TIMEOUT_MS : (options.attempt ?? Infinity);
    return { label, attempt, total: options.total ?? Infinity, isDefault };
  }

  private nameWithTimeout(): string | undefined {
    const names = [this.blueprint.circuitBreaker?.name, this.blueprint.retry?.name].filter(
      (name) => name !== undefined,
    );
    return names.find((name) => this.runtime.policies.get(name)?.timeout) ?? names[0];
  }
}
