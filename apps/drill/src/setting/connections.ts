// How a drill's processes reach the servers of its setting.
import { Redis } from 'ioredis';
import type { Jobs, Store } from 'nestjs-breakwater';
import { bullJobs, type JobsOptions } from 'nestjs-breakwater/jobs';
import { redisStore } from 'nestjs-breakwater/redis';
import pg from 'pg';

const prefix = 'drill';
const isRedis = (url: string): boolean => url.startsWith('redis:');
/** Loaded on demand, because the deploy drill also runs this file on releases that lack the entry. */
const loadPostgres = () => import('nestjs-breakwater/postgres');

export async function storeAt(connection: string): Promise<Store> {
  if (isRedis(connection)) return redisStore(new Redis(connection), { prefix });
  return (await loadPostgres()).postgresStore({ connection, prefix });
}

export async function jobsAt(connection: string, options: JobsOptions): Promise<Jobs> {
  const create = isRedis(connection) ? bullJobs : (await loadPostgres()).postgresJobs;
  return create({ connection, prefix, ...options });
}

/** An app's own pool. Without the listeners, a restart of the database would end the process. */
export function poolAt(connectionString: string, max = 10): pg.Pool {
  return new pg.Pool({ connectionString, max })
    .on('error', () => undefined)
    .on('connect', (client) => client.on('error', () => undefined));
}
