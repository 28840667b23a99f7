import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { postgresJobs, postgresSchema } from 'nestjs-breakwater/postgres';
import pg from 'pg';
import { percentile } from '../../../../libs/load/src/index.js';
import { type Postgres, startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { medianOfTurns } from '../turns.js';
import { CONCURRENCY } from './queue.js';
import { startApp } from './queues/breakwater.js';

const BACKLOGS = [20_000, 200_000];
const CLAIM_ROUNDS = 200;
const MAX_CLAIM_RATIO = 2;
const TIMED_JOBS = 50;
const MAX_MEDIAN_WAIT_MS = 50;

const urlOf = ({ port }: Postgres, database: string): string =>
  `postgres://test@127.0.0.1:${port}/${database}`;

async function withBacklog(postgres: Postgres, jobs: number): Promise<pg.Client> {
  await postgres.pool.query(`create database backlog_${jobs}`);
  const client = new pg.Client(urlOf(postgres, `backlog_${jobs}`));
  await client.connect();
  await client.query(postgresSchema);
  await client.query('alter table breakwater.job_states set (autovacuum_enabled = off)');
  // The statement's plan is then one that was made for empty tables.
  await client.query('vacuum analyze');
  await timeClaim(client, 0);
  await client.query(`with added as (
    insert into breakwater.jobs (queue, ticket, work_digest, data)
    select 'bench', md5(n::text), '', repeat('x', 200) from generate_series(1, ${jobs}) n returning id, queue, ticket
  ) insert into breakwater.job_states (id, queue, ticket, state) select *, 'ready' from added`);
  return client;
}

async function timeClaim(client: pg.Client, expected = CONCURRENCY): Promise<number> {
  const sql = "select * from breakwater.exchange_jobs('bench', $1, $2, 3600000, '{}', '{}', '{}', '{}')";
  const start = performance.now();
  const { rowCount } = await client.query(sql, [CONCURRENCY, randomUUID()]);
  if (rowCount !== expected) throw new Error(`${rowCount} jobs were claimed, and not ${expected}`);
  return performance.now() - start;
}

async function measureClaims(postgres: Postgres): Promise<void> {
  console.log(`\nThe time to claim ${CONCURRENCY} jobs on PostgreSQL, by the jobs that wait.`);
  const clients = await Promise.all(BACKLOGS.map((jobs) => withBacklog(postgres, jobs)));
  const results: Record<string, object> = {};
  for (const state of ['stale statistics', 'analyzed']) {
    if (state === 'analyzed') for (const client of clients) await client.query('analyze');
    const [few, many] = (await medianOfTurns(clients, CLAIM_ROUNDS, timeClaim)) as [number, number];
    const ratio = +(many / few).toFixed(2);
    results[state] = { '20,000, ms': +few.toFixed(2), '200,000, ms': +many.toFixed(2), ratio };
    if (ratio > MAX_CLAIM_RATIO) process.exitCode = 1;
  }
  await Promise.all(clients.map((client) => client.end()));
  console.table(results);
}

/** One app submits and another works, so only the database can tell the worker of a job. */
async function measureWaits(postgres: Postgres): Promise<void> {
  console.log("\nThe wait from a job's commit to its start in an idle worker, in ms.");
  const options = { connection: urlOf(postgres, 'postgres'), prefix: 'bench', volatile: true };
  let onStart: ((at: number) => void) | undefined;
  const work = async (): Promise<void> => onStart?.(performance.now());
  const web = await startApp({ jobs: postgresJobs({ ...options, worker: false }) }, work);
  const worker = await startApp({ jobs: postgresJobs(options) }, work);
  const client = await postgres.pool.connect();
  const waits: number[] = [];
  for (let job = 0; job < TIMED_JOBS; job++) {
    const started = new Promise<number>((resolve) => (onStart = resolve));
    await client.query('begin');
    await web.tools.submit('work', job, { transaction: (sql, values) => client.query(sql, values) });
    await sleep(150 + Math.random() * 100);
    const committingAt = performance.now();
    await client.query('commit');
    waits.push((await started) - committingAt);
  }
  client.release();
  await Promise.all([web.close(), worker.close()]);
  const [median, p95] = [0.5, 0.95].map((share) => +percentile(waits, share).toFixed(1));
  if (median! > MAX_MEDIAN_WAIT_MS) process.exitCode = 1;
  console.table({ 'with LISTEN': { median, p95 } });
}

export async function measureQueue(): Promise<void> {
  const postgres = await startPostgres();
  try {
    await measureWaits(postgres);
    await measureClaims(postgres);
  } finally {
    await postgres.stop();
  }
}
