import type { Redis } from 'ioredis';
import type { ResilienceModuleOptions } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { redisStore } from 'nestjs-breakwater/redis';
import type { Pool } from 'pg';

/** With Redis, every instance of the shop has the same limits, payments circuit and queue. */
export function resilienceOptions(
  redis: Redis | undefined,
  pool: Pool | undefined,
  sheds: boolean,
): ResilienceModuleOptions {
  return {
    validation: true,
    store: redis && redisStore(redis, { prefix: 'shop' }),
    // A demo may lose its keys and jobs, so any Redis will do.
    idempotency: { volatile: true },
    jobs:
      redis &&
      bullJobs({
        connection: redis,
        prefix: 'shop',
        volatile: true,
        outbox: pool && { dialect: 'postgres', query: (sql, values) => pool.query(sql, values) },
      }),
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
