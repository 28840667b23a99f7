import type { Redis } from 'ioredis';
import type { ResilienceModuleOptions } from 'nestjs-breakwater';
import { bullJobs, memoryJobs, type OutboxOptions } from 'nestjs-breakwater/jobs';
import { redisStore } from 'nestjs-breakwater/redis';
import type { Pool } from 'pg';

export interface ShopOptions {
  readonly sheds: boolean;
  /** `false` leaves queued orders waiting. Default `true`. */
  readonly worker?: boolean;
}

/** With Redis, every instance of the shop has the same limits, payments circuit and queue. Without it, they are in memory. */
export function resilienceOptions(
  redis: Redis | undefined,
  pool: Pool | undefined,
  { sheds, worker = true }: ShopOptions,
): ResilienceModuleOptions {
  const outbox: OutboxOptions | undefined = pool && {
    dialect: 'postgres',
    query: (sql, values) => pool.query(sql, values),
  };
  return {
    validation: true,
    store: redis && redisStore(redis, { prefix: 'shop' }),
    // A demo may lose its keys and jobs, so any Redis will do.
    idempotency: { volatile: true },
    jobs: redis
      ? bullJobs({ connection: redis, prefix: 'shop', volatile: true, worker, outbox })
      : memoryJobs({ worker, outbox }),
    shedding: sheds ? { maxEventLoopDelay: '50ms' } : undefined,
    // Generous, since every demo customer has the same address.
    routeLimit: { limit: 5_000, per: '1s', by: 'user', algorithm: 'token-bucket' },
    policies: {
      payments: { timeout: '1s', retry: {}, circuitBreaker: { shared: true, window: 20, openFor: '10s' } },
      inventory: { circuitBreaker: { openFor: '10s' } },
      critical: { bulkhead: { maxConcurrent: 50 } },
      normal: { bulkhead: { maxConcurrent: 30 } },
      background: { bulkhead: { maxConcurrent: 20 } },
    },
  };
}
