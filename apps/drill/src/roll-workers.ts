// Rolls worker processes from one release to the next with SIGTERM, under jobs that write to PostgreSQL.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DeadLetters, ResilienceService } from 'nestjs-breakwater';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { startRelease } from './deploy/release.js';
import { settleDeadLetters } from './setting/dead-letters.js';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';

const JOBS = 1_000;
const DEPLOYS = 5;
/** Two releases run side by side, each with the default `concurrency`. */
const MOST_RUNNING = 20;
const GIVE_UP_AT = Date.now() + 100_000;

/** With `--from`, a built checkout of an earlier version runs the first half of the releases. */
const { from, ...choice } = parseArgs({ options: { ...SETTING_OPTIONS, from: { type: 'string' } } }).values;
const WORKER = new URL('deploy/worker.js', import.meta.url);
if (from) cpSync(new URL('.', import.meta.url), `${from}/build/rolling`, { recursive: true });
const workerOf = (release: number): string | URL =>
  from && release < DEPLOYS / 2 ? `${from}/build/rolling/deploy/worker.js` : WORKER;

const setting = await Setting.start(choice);
const { storeUrl, databaseUrl, outages } = setting;
const web = await startRelease(DEPLOYS, storeUrl, databaseUrl, false);
const workers: ChildProcess[] = [];

async function runUntil(isOver: (runs: number) => boolean | Promise<boolean>): Promise<void> {
  while (Date.now() < GIVE_UP_AT) {
    const runs = await setting.count('runs');
    outages?.onProgress(runs / JOBS);
    if (await isOver(runs)) return;
    await sleep(20);
  }
}

const isDrained = async (): Promise<boolean> =>
  (await web
    .get(ResilienceService)
    .countBacklog()
    .catch(() => 1)) === 0;

async function stopOldest(): Promise<void> {
  const worker = workers.shift()!;
  if (worker.kill('SIGTERM')) await once(worker, 'exit');
}

try {
  await setting.postgres.pool.query('create table runs (job int, release int)');
  // Each release brings a tool, whose jobs wait in the queue among the others from the start.
  for (let job = 0; job < JOBS; job++)
    await web.get(ToolExecutor).submit(`write-${job % (DEPLOYS + 1)}`, job);

  for (let release = 0; release <= DEPLOYS; release++) {
    const worker = fork(workerOf(release), [String(release), storeUrl, databaseUrl]);
    workers.push(worker);
    await once(worker, 'message');
    if (release > 0) await stopOldest();
    const least = Math.min((JOBS / 10) * (release + 1), (await setting.count('runs')) + 30);
    await runUntil((runs) => runs >= least);
  }
  await runUntil(isDrained);
  await outages?.ended();
  const { inDoubt, deadWithoutDoubt } = await settleDeadLetters(
    web.get(DeadLetters),
    async (job) => (await setting.count(`runs where job = ${job}`)) > 0,
  );
  await runUntil(isDrained);
  await stopOldest();

  const [runs, jobsDone] = [
    await setting.count('runs'),
    await setting.count('(select distinct job from runs) jobs'),
  ];
  // A deploy leaves no job in doubt. A restart of the database may, by cutting off the job's own statement.
  const mayBeInDoubt = outages ? MOST_RUNNING : 0;
  setting.report(
    {
      releasesThatWorked: await setting.count('(select distinct release from runs) releases'),
      runs,
      jobsDone,
      deadLetters: inDoubt + deadWithoutDoubt,
    },
    {
      ranTwice: runs - jobsDone,
      neverRan: JOBS - jobsDone,
      needlessDeadLetters: deadWithoutDoubt + Math.max(0, inDoubt - mayBeInDoubt),
    },
  );
} finally {
  for (const worker of workers) worker.kill('SIGKILL');
  await web.close();
  await setting.stop();
}
