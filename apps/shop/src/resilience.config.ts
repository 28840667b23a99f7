import type { Redis } from 'ioredis';
import type { ResilienceModuleOptions } from 'nestjs-breakwater';
import { bullJobs, memoryJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs, postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';
import type { OptionalDatabase } from './database.module.js';

export interface ShopOptions {
  readonly sheds: boolean;
  /** `false` leaves queued orders waiting. Default `true`. */
  readonly worker?: boolean;
}

const prefix = 'shop';

/** In Redis or PostgreSQL, every instance of the shop has the same limits, payments circuit, keys and queue. */
function storage(
  redis: Redis | undefined,
  { url, pool }: OptionalDatabase,
  worker: boolean,
): Pick<ResilienceModuleOptions, 'store' | 'jobs'> {
  if (redis) {
    const outbox = pool && {
      dialect: 'postgres' as const,
      query: (sql: string, values: string[]) => pool.query(sql, values),
    };
    return {
      store: redisStore(redis, { prefix }),
      jobs: bullJobs({ connection: redis, prefix, volatile: true, worker, outbox }),
    };
  }
  if (!url) return { jobs: memoryJobs({ worker }) };
  // The queue is in the database, so a job commits with its order and needs no outbox.
  return {
    store: postgresStore({ connection: url, prefix }),
    jobs: postgresJobs({ connection: url, prefix, volatile: true, worker }),
  };
}

export function resilienceOptions(
  redis: Redis | undefined,
  database: OptionalDatabase,
  { sheds, worker = true }: ShopOptions,
): ResilienceModuleOptions {
  return {
    validation: true,
    ...storage(redis, database, worker),
    // A demo may lose its keys and jobs, so any server will do.
    idempotency: { volatile: true },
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
