import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { percentile } from '../../../../libs/load/src/index.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import type { Cost } from './contestant.js';
import type { Workload } from './queue.js';
import { pidOfPostgres, pidOfRedis } from './server-cpu.js';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const CONTESTANT = fileURLToPath(new URL('contestant.js', import.meta.url));

interface Contest {
  readonly queues: Readonly<Record<string, readonly Workload[]>>;
  /** Breakwater may cost `maxRatio` times what this queue does. */
  readonly rival: string;
  readonly maxRatio: number;
  readonly serverPid: string;
  /** Gives the URL of an empty database. */
  reset(): Promise<string>;
}

/** The queues take turns, each alone on the server, so that the server's CPU time is its own. */
async function hold(contest: Contest): Promise<void> {
  const costs = new Map<string, Cost[]>();
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, workloads] of Object.entries(contest.queues)) {
      const args = [CONTESTANT, name, await contest.reset(), contest.serverPid, ...workloads];
      const { stdout } = await promisify(execFile)(process.execPath, args);
      const measured = JSON.parse(stdout.trim().split('\n').at(-1)!) as Record<Workload, Cost>;
      for (const workload of workloads) {
        const row = `${workload}, ${name}`;
        costs.set(row, [...(costs.get(row) ?? []), measured[workload]]);
      }
    }
  }

  const median = (row: string, part: (cost: Cost) => number): number =>
    Math.round(percentile(costs.get(row)!.map(part), 0.5));
  const total = (row: string): number => median(row, (cost) => cost.process + cost.server);
  const rows = [...costs.keys()].toSorted().map((row) => {
    const ratio = +(total(row) / total(row.replace(/, .*/, `, ${contest.rival}`))).toFixed(2);
    if (row.endsWith('breakwater') && ratio > contest.maxRatio) process.exitCode = 1;
    const parts = {
      process: median(row, (cost) => cost.process),
      server: median(row, (cost) => cost.server),
    };
    return [row, { ...parts, together: total(row), [`to ${contest.rival}`]: ratio }];
  });
  console.table(Object.fromEntries(rows));
}

export async function compareJobs(): Promise<void> {
  console.log('\nThe CPU time of a job and of a five-step plan on PostgreSQL, from submit to result, in µs.');
  const runsPgBoss = Number.parseInt(process.versions.node) > 22;
  if (!runsPgBoss) console.log('pg-boss is left out; run this on Node 24 to include it.');
  const postgres = await startPostgres();
  const { pool, port } = postgres;
  try {
    await hold({
      queues: {
        breakwater: ['job', 'plan'],
        dbos: ['job', 'plan'],
        ...(runsPgBoss && { 'pg-boss': ['job'] }),
      },
      rival: 'dbos',
      maxRatio: 0.7,
      serverPid: await pidOfPostgres(postgres),
      async reset() {
        await pool.query('drop database if exists bench');
        await pool.query('create database bench');
        return `postgres://test@127.0.0.1:${port}/bench`;
      },
    });
  } finally {
    await postgres.stop();
  }
}

export async function compareBullmq(): Promise<void> {
  console.log('\nThe CPU time of a job on Redis, from submit to result, in µs.');
  const server = await RedisServer.start();
  const redis = new Redis(server.url);
  try {
    await hold({
      queues: { breakwater: ['job'], bullmq: ['job'] },
      rival: 'bullmq',
      maxRatio: 2,
      serverPid: await pidOfRedis(redis),
      reset: () => redis.flushall().then(() => server.url),
    });
  } finally {
    redis.disconnect();
    await server.stop();
  }
}
