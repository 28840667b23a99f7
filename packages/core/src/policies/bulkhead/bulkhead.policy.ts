import type { PolicyDefinition, StageAudit } from '../../pipeline/policy-definition.js';
import type { PolicyState } from '../../pipeline/runtime.js';
import { StateRegistry } from '../../pipeline/state-registry.js';
import { BulkheadInterceptor } from './bulkhead.interceptor.js';
import {
  bulkheadSchema,
  namedBulkheadSchema,
  type ParsedBulkhead,
  type PoolSettings,
  poolSettings,
} from './bulkhead.options.js';
import { Pool, type PoolSnapshot } from './pool.js';

export interface BulkheadSnapshot {
  readonly bulkheads: readonly PoolSnapshot[];
}

export interface EffectiveBulkhead {
  readonly bulkhead?: PoolSettings & { readonly name: string };
}

export interface BulkheadEvent {
  readonly type: 'rejected';
  readonly reason: 'bulkhead-full';
}

class Pools extends StateRegistry<PoolSettings, Pool> implements PolicyState {
  constructor() {
    super('bulkhead', (name, settings) => new Pool(name, settings));
  }

  snapshot(): BulkheadSnapshot {
    return { bulkheads: this.all().map((pool) => pool.snapshot()) };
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
    const pool = context.runtime.stateOf(Pools).obtain(resolved, poolSettings(resolved.options));
    return {
      interceptors: [new BulkheadInterceptor(pool)],
      names: [pool.name],
      settings: { bulkhead: { ...pool.settings, name: pool.name } } satisfies EffectiveBulkhead,
      audit: auditOf(pool),
      capacity: pool,
    };
  },
};

function auditOf(pool: Pool | undefined): StageAudit {
  return {
    title: 'Bulkhead',
    summary:
      pool && `${pool.name}: ${pool.settings.maxConcurrent} at once, ${pool.settings.maxQueue} waiting`,
  };
}
