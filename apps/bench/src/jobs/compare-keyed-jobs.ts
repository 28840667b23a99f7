import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import type { Jobs } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import { medianOfTurns } from '../turns.js';
import { holdKeysOnPostgres, holdKeysOnRedis } from './held-keys.js';
import { CONCURRENCY } from './queue.js';
import { startApp } from './queues/breakwater.js';
import { cpuTimeOf, pidOfPostgres, pidOfRedis } from './server-cpu.js';

const HELD_KEYS = [10_000, 100_000];
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const JOBS_PER_ROUND = 1_000;
const MAX_RATIO = 1.3;
/** Long enough for the results of the last jobs to be stored. */
const SETTLE_MS = 100;
const OPTIONS = { prefix: 'bench', volatile: true } as const;

const WORKLOADS = [
  { name: 'plain', tool: 'work', keyOf: () => randomUUID() },
  { name: 'a key each', tool: 'keyed', keyOf: () => randomUUID() },
  { name: '20 ordered keys', tool: 'ordered', keyOf: (job: number) => String(job % 20) },
] as const;

async function repeat(count: number, submit: (job: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const submitAll = async (): Promise<void> => {
    while (next < count) await submit(next++);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, submitAll));
}

async function measure(
  store: string,
  jobs: Jobs,
  serverPid: string,
  holdKeys: (first: number, last: number) => Promise<void>,
): Promise<void> {
  let onWork: (() => void) | undefined;
  const { tools, close } = await startApp({ jobs }, async () => onWork?.());
  const cpuTime = (): number => {
    const { user, system } = process.cpuUsage();
    return user + system + cpuTimeOf(serverPid);
  };
  const costOf = async ({ tool, keyOf }: (typeof WORKLOADS)[number]): Promise<number> => {
    let callsLeft = JOBS_PER_ROUND;
    const done = new Promise<void>((resolve) => (onWork = () => --callsLeft === 0 && resolve()));
    const before = cpuTime();
    await Promise.all([done, repeat(JOBS_PER_ROUND, (job) => tools.submit(tool, { key: keyOf(job) }))]);
    await sleep(SETTLE_MS);
    return (cpuTime() - before) / JOBS_PER_ROUND;
  };

  // A first submit waits until the store is ready.
  await tools.submit('work', {}, { delay: '1d' });
  const rows: Record<string, object> = {};
  for (const [index, keys] of HELD_KEYS.entries()) {
    await holdKeys((HELD_KEYS[index - 1] ?? 0) + 1, keys);
    const costs = await medianOfTurns(WORKLOADS, ROUNDS, costOf);
    for (const [place, cost] of costs.entries()) {
      const ratio = +(cost / costs[0]!).toFixed(2);
      if (ratio > MAX_RATIO) process.exitCode = 1;
      rows[`${store}, ${keys} keys held, ${WORKLOADS[place]!.name}`] = {
        µs: Math.round(cost),
        'to plain': ratio,
      };
    }
  }
  await close();
  console.table(rows);
}

export async function compareKeyedJobs(): Promise<void> {
  console.log('\nThe CPU time of a job with and without a key, in the app and the server together.');
  const [server, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
  const redis = new Redis(server.url);
  try {
    await measure(
      'Redis',
      bullJobs({ ...OPTIONS, connection: server.url }),
      await pidOfRedis(redis),
      (first, last) => holdKeysOnRedis(redis, first, last),
    );
    const connection = `postgres://test@127.0.0.1:${postgres.port}/postgres`;
    await measure(
      'PostgreSQL',
      postgresJobs({ ...OPTIONS, connection }),
      await pidOfPostgres(postgres),
      (first, last) => holdKeysOnPostgres(postgres, first, last),
    );
  } finally {
    redis.disconnect();
    await Promise.all([server.stop(), postgres.stop()]);
  }
}
