import type { Named, PolicyDefinition, StageAudit } from '../../operation/policy-definition.js';
import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import { BulkheadInterceptor } from './bulkhead.interceptor.js';
import {
  bulkheadSchema,
  namedBulkheadSchema,
  type ParsedBulkhead,
  type PoolConfig,
  poolConfig,
  type PoolSettings,
} from './bulkhead.options.js';
import { PoolGroup, type PoolSnapshot } from './pool-group.js';

class Pools extends StateRegistry<PoolConfig, PoolGroup> implements PolicyState {
  constructor({ warnings }: Runtime) {
    super('bulkhead', (name, settings) => new PoolGroup(name, settings, warnings));
  }

  snapshot(): { bulkheads: PoolSnapshot[] } {
    return { bulkheads: this.all().map((pool) => pool.snapshot()) };
  }

  reset(): void {
    for (const pool of this.all()) pool.resetLimits();
  }
}

export const bulkheadPolicy: PolicyDefinition<ParsedBulkhead> = {
  name: 'bulkhead',
  order: 600,
  decorator: { name: 'Bulkhead', schema: namedBulkheadSchema },
  namedSchema: bulkheadSchema,
  state: Pools,

  build(context) {
    if (!context.isOn) return { audit: auditOf(undefined) };
    const resolved = context.resolve();
    const config = poolConfig(resolved.options, resolved.place);
    const pools = context.runtime.stateOf(Pools).obtain(resolved, config);
    const { key, maxQueue, maxWait } = resolved.options;
    const hasFallback = Boolean(context.spec.options.fallback?.length);
    const isQueueChosen = (maxQueue ?? maxWait) !== undefined;
    const { isDefault, ...settings } = config;
    const neverWaits = isDefault && hasFallback && !isQueueChosen;
    const bulkhead = { ...settings, ...(neverWaits && { maxQueue: 0 }), name: pools.name };
    return {
      interceptors: [new BulkheadInterceptor(pools, key, { isQueueChosen, hasFallback })],
      names: [pools.name],
      settings: { bulkhead },
      audit: auditOf(bulkhead),
      capacity: pools,
    };
  },
};

function auditOf(pool: Named<PoolSettings> | undefined): StageAudit {
  const limit = pool?.auto ? `${pool.auto.min} to ${pool.auto.max}` : pool?.maxConcurrent;
  return {
    title: 'Bulkhead',
    summary: pool && `${pool.name}: ${limit} at once, ${pool.maxQueue} waiting`,
  };
}
