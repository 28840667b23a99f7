import { BulkheadInterceptor } from '../bulkhead/bulkhead.interceptor.js';
import { poolSettings } from '../bulkhead/bulkhead.options.js';
import type { Interceptor } from '../call/interceptor.js';
import { Operation } from '../call/operation.js';
import { CircuitBreakerInterceptor } from '../circuit-breaker/circuit-breaker.interceptor.js';
import { circuitSettings } from '../circuit-breaker/circuit-breaker.options.js';
import { FallbackInterceptor } from '../fallback/fallback.interceptor.js';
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
import { type Blueprint, isSwitchedOn, policyNameOf, type PolicyKind, resolve } from './blueprint.js';

/** Builds the chain. The order here is the order of every call, however its decorators are stacked. */
export function buildOperation(runtime: Runtime, blueprint: Blueprint): Operation {
  const parts = new ChainParts(runtime, blueprint);
  const chain = [
    parts.fallback(),
    parts.totalTimeout(),
    parts.retry(),
    parts.circuitBreaker(),
    ...parts.rateLimits(),
    parts.bulkhead(),
    parts.attemptTimeout(),
  ];

  const name = policyNameOf(blueprint);
  const configured = name === undefined ? undefined : runtime.policies.get(name);
  const traits = {
    name: blueprint.operation,
    policy: name ?? blueprint.operation,
    idempotent: blueprint.idempotent === true,
    defers: blueprint.fallbacks?.some(({ defer }) => defer) === true,
    tool: blueprint.tool,
    describeArgs: blueprint.describeArgs ?? configured?.describeArgs ?? runtime.defaults.describeArgs,
  };
  return new Operation(
    runtime,
    traits,
    chain.filter((part) => part !== undefined),
  );
}

interface TimeLimits {
  readonly label: string;
  readonly attempt: number;
  readonly total: number;
  readonly isDefault: boolean;
}

/** Makes each interceptor that the blueprint switches on. */
class ChainParts {
  private readonly limits: TimeLimits;

  constructor(
    private readonly runtime: Runtime,
    private readonly blueprint: Blueprint,
  ) {
    this.limits = this.timeLimits();
  }

  fallback(): Interceptor | undefined {
    const place = this.blueprint.placeOf('fallback');
    const substitutes = this.blueprint.fallbacks?.map((options) => createSubstitute(options, place));
    if ((substitutes?.filter(({ results }) => results).length ?? 0) > 1) {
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
    const budget = this.runtime.budgets.obtain(claim, budgetSettings(claim.options));
    return new RetryInterceptor(
      claim.label,
      retrySettings(claim.options, claim.place),
      budget,
      overlay(this.blueprint.retry),
    );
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
        return new RateLimitInterceptor(
          runtime.limits.obtain(claim, rateOf(claim.options, claim.place)),
          key,
          maxWait,
        );
      })
      .toSorted((a, b) => b.limit.rate.per - a.limit.rate.per);
  }

  bulkhead(): Interceptor | undefined {
    if (!this.has('bulkhead')) return undefined;
    const claim = resolve(this.runtime, this.blueprint, 'bulkhead');
    return new BulkheadInterceptor(this.runtime.pools.obtain(claim, poolSettings(claim.options)));
  }

  attemptTimeout(): Interceptor | undefined {
    const { label, attempt, isDefault } = this.limits;
    return attempt === Infinity ? undefined : new AttemptTimeoutInterceptor(label, attempt, isDefault);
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
