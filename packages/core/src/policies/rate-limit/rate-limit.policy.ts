import { formatDuration } from '../../../../platform/src/internal.js';
import { Fleet } from '../../fleet/fleet.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import type { Limit, LimitSnapshot } from './limit.js';
import * as lazy from './limits.lazy.js';
import {
  namedRateLimitSchema,
  type ParsedRateLimit,
  rateLimitSchema,
  rateOf,
  type RateSettings,
} from './rate-limit.options.js';

/** One app's limits, on methods and on routes. */
export class Limits extends StateRegistry<RateSettings, Limit> implements PolicyState {
  constructor(runtime: Runtime) {
    super('rate limit', (name, rate, id) => new lazy.Limit(name, id, rate, runtime.stateOf(Fleet).link), [
      'algorithm',
    ]);
  }

  reset(): void {
    for (const limit of this.all()) limit.reset();
  }

  snapshot(): { rateLimits: LimitSnapshot[] } {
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
    const limits = uses.map((written) => {
      const resolved = context.resolve(written);
      const { options, place } = resolved;
      const rate = rateOf(options, place);
      return { rate, options, limit: context.runtime.stateOf(Limits).obtain(resolved, rate) };
    });
    const rateLimits = limits.map(({ rate, limit: { name } }) => ({ ...rate, name }));
    return {
      // The longest span first: a wait at a later limit then shifts its starts by little.
      interceptors: limits
        .toSorted((a, b) => b.rate.per - a.rate.per)
        .map(({ limit, options }) => new lazy.RateLimitInterceptor(limit, options)),
      names: rateLimits.map(({ name }) => name),
      settings: { rateLimits },
      audit: { title: 'Rate limit', summary: rateLimits.map(summaryOf).join(', ') },
    };
  },
};

function summaryOf({ limit, per }: RateSettings): string {
  return `${typeof limit === 'number' ? limit : 'its own number'} per ${formatDuration(per)}`;
}
