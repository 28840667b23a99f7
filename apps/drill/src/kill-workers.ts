// Submits calls, half of them not idempotent, and kills the workers with SIGKILL until all have ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { DeadLetters } from 'nestjs-breakwater/jobs';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { withChild } from '../../../libs/load/src/child.js';
import { FlakyServer } from '../../../libs/servers/src/flaky-server.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { startChargingApp } from './kill/charging-app.js';

const CALLS = Number(process.argv[2] ?? 1_000);
const WORKER = new URL('kill/worker.js', import.meta.url);
const WORKERS = 2;
/** Long enough to take over the calls of a dead worker, whose locks last a second. */
const LONGEST_LIFE_MS = 3_000;
const GIVE_UP_AT = Date.now() + 300_000;

const redis = await RedisServer.start();
const dependency = (await FlakyServer.start()).always({ delayMs: 100 });
const app = await startChargingApp(redis.url, dependency.url, false);

/** A worker's life is counted in requests, so that on a machine of any speed it makes progress and dies in mid-call. */
async function letWork(): Promise<void> {
  const [lastRequest, endsAt] = [dependency.calls + 15 + Math.random() * 50, Date.now() + LONGEST_LIFE_MS];
  while (dependency.calls < lastRequest && Date.now() < endsAt) await sleep(5);
}

try {
  const tools = app.get(ToolExecutor);
  const calls = await Promise.all(
    Array.from({ length: CALLS }, async (_, number) => {
      const tool = number % 2 === 0 ? 'charge' : 'sync';
      return { tool, path: `/${tool}/${number}`, state: 'queued', ...(await tools.submit(tool, number)) };
    }),
  );
  const unfinished = (): typeof calls =>
    calls.filter(({ state }) => state !== 'succeeded' && state !== 'dead');
  const isOver = (): boolean => unfinished().length === 0 || Date.now() > GIVE_UP_AT;

  let kills = 0;
  const startAndKill = async (): Promise<void> => {
    while (!isOver()) {
      await withChild(WORKER, { args: [redis.url, dependency.url] }, letWork);
      await Promise.all(
        unfinished().map(async (call) => (call.state = (await tools.status(call.ticket)).state)),
      );
      console.log(`Killed worker ${++kills}; ${unfinished().length} calls to go.`);
    }
  };
  await Promise.all(Array.from({ length: WORKERS }, startAndKill));

  const timesSeen = (path: string): number => dependency.requests.filter(({ url }) => url === path).length;
  const count = (test: (call: (typeof calls)[number]) => boolean): number => calls.filter(test).length;
  const report = {
    kills,
    succeeded: count(({ state }) => state === 'succeeded'),
    deadLetters: await app.get(DeadLetters).count(),
    unfinished: unfinished().length,
    succeededUnseen: count(({ state, path }) => state === 'succeeded' && timesSeen(path) === 0),
    idempotentDead: count(({ tool, state }) => tool === 'sync' && state === 'dead'),
    idempotentRepeated: count(({ tool, path }) => tool === 'sync' && timesSeen(path) > 1),
    chargedTwice: count(({ tool, path }) => tool === 'charge' && timesSeen(path) > 1),
  };
  console.table(report);
  process.send?.(report);
  process.exitCode = report.unfinished + report.succeededUnseen + report.chargedTwice > 0 ? 1 : 0;
} finally {
  await app.close();
  await Promise.all([dependency.stop(), redis.stop()]);
}
