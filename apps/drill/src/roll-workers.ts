// Rolls worker processes from one release to the next with SIGTERM, under jobs that write to PostgreSQL.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DeadLetters } from 'nestjs-breakwater/jobs';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { startPostgres } from '../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { startRelease } from './deploy/release.js';

const JOBS = 1_000;
const DEPLOYS = 5;
const GIVE_UP_AT = Date.now() + 100_000;

/** With `--from`, a built checkout of an earlier version runs the first half of the releases. */
const { from } = parseArgs({ options: { from: { type: 'string' } } }).values;
const WORKER = new URL('deploy/worker.js', import.meta.url);
if (from) cpSync(new URL('.', WORKER), `${from}/build/rolling`, { recursive: true });
const workerOf = (release: number): string | URL =>
  from && release < DEPLOYS / 2 ? `${from}/build/rolling/worker.js` : WORKER;

const [redis, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
const web = await startRelease(DEPLOYS, redis.url, postgres.port, false);
const workers: ChildProcess[] = [];

async function count(what: string): Promise<number> {
  return Number(
    (await postgres.pool.query<{ count: string }>(`select count(${what}) from runs`)).rows[0]!.count,
  );
}

async function untilRuns(least: number): Promise<void> {
  while ((await count('*')) < least && Date.now() < GIVE_UP_AT) await sleep(20);
}

async function stopOldest(): Promise<void> {
  const worker = workers.shift()!;
  if (worker.kill('SIGTERM')) await once(worker, 'exit');
}

try {
  await postgres.pool.query('create table runs (job int, release int)');
  // Each release brings a tool, whose jobs wait in the queue among the others from the start.
  for (let job = 0; job < JOBS; job++)
    await web.get(ToolExecutor).submit(`write-${job % (DEPLOYS + 1)}`, job);

  for (let release = 0; release <= DEPLOYS; release++) {
    const worker = fork(workerOf(release), [String(release), redis.url, String(postgres.port)]);
    workers.push(worker);
    await once(worker, 'message');
    if (release > 0) await stopOldest();
    await untilRuns(
      release === DEPLOYS ? JOBS : Math.min((JOBS / 10) * (release + 1), (await count('*')) + 30),
    );
  }
  await stopOldest();

  const report = {
    releasesThatWorked: await count('distinct release'),
    runs: await count('*'),
    jobsDone: await count('distinct job'),
    deadLetters: await web.get(DeadLetters).count(),
  };
  console.table(report);
  process.send?.(report);
  process.exitCode = report.runs === JOBS && report.jobsDone === JOBS && report.deadLetters === 0 ? 0 : 1;
} finally {
  for (const worker of workers) worker.kill('SIGKILL');
  await web.close();
  await Promise.all([postgres.stop(), redis.stop()]);
}
