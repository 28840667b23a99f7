import { Fleet } from '../../fleet/fleet.js';
import type { Rate } from '../../fleet/store.js';
import type { PolicyDefinition } from '../../pipeline/policy-definition.js';
import type { PolicyState, Runtime } from '../../pipeline/runtime.js';
import { StateRegistry } from '../../pipeline/state-registry.js';
import { formatDuration } from '../../time/duration.js';
import { Limit, type LimitSnapshot } from './limit.js';
import { RateLimitInterceptor } from './rate-limit.interceptor.js';
import { namedRateLimitSchema, type ParsedRateLimit, rateLimitSchema, rateOf } from './rate-limit.options.js';

export interface RateLimitSnapshot {
  readonly rateLimits: readonly LimitSnapshot[];
}

export interface EffectiveRateLimits {
  readonly rateLimits: readonly (Rate & { readonly name: string })[];
}

export interface RateLimitEvent {
  readonly type: 'rejected';
  readonly reason: 'rate-limit';
}

/** One app's limits, on methods and on routes. */
export class Limits extends StateRegistry<Rate, Limit> implements PolicyState {
  constructor(runtime: Runtime) {
    super('rate limit', (name, rate, id) => new Limit(name, id, rate, runtime.stateOf(Fleet).link));
  }

  snapshot(): RateLimitSnapshot {
    return { rateLimits: this.all().map((limit) => limit.snapshot()) };
  }
}

export const rateLimitPolicy: PolicyDefinition<ParsedRateLimit> = {
  name: 'rateLimit',
  order: 500,
  decorator: { name: 'RateLimit', schema: namedRateLimitSchema, isStackable: true },
  namedSchema: rateLimitSchema,
  state: Limits,

  build(context) {
    const uses = context.written.length === 0 && context.isOn ? [{}] : context.written;
    const interceptors = uses.map((written) => {
      const resolved = context.resolve(written);
      const { options, place } = resolved;
      const limit = context.runtime.stateOf(Limits).obtain(resolved, rateOf(options, place));
      return new RateLimitInterceptor(limit, options.key, options.maxWait ?? 0);
    });
    const rateLimits = interceptors.map(({ limit: { rate, name } }) => ({ ...rate, name }));
    return {
      // The longest span first: a wait at a later limit then shifts its starts by little.
      interceptors: interceptors.toSorted((a, b) => b.limit.rate.per - a.limit.rate.per),
      names: rateLimits.map(({ name }) => name),
      settings: { rateLimits } satisfies EffectiveRateLimits,
      audit: {
        title: 'Rate limit',
        summary: rateLimits.map(({ limit, per }) => `${limit} per ${formatDuration(per)}`).join(', '),
      },
    };
  },
};
