// Submits calls, half of them not idempotent, and kills the workers with SIGKILL until all have ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DeadLetters } from 'nestjs-breakwater/jobs';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { withChild } from '../../../libs/load/src/child.js';
import { FlakyServer } from '../../../libs/servers/src/flaky-server.js';
import { startChargingApp } from './kill/charging-app.js';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';

const { values, positionals } = parseArgs({ options: SETTING_OPTIONS, allowPositionals: true });
const CALLS = Number(positionals[0] ?? 1_000);
const WORKER = new URL('kill/worker.js', import.meta.url);
const WORKERS = 2;
/** Long enough to take over the calls of a dead worker, whose locks last a second. */
const LONGEST_LIFE_MS = 3_000;
const GIVE_UP_AT = Date.now() + 300_000;

const setting = await Setting.start(values);
const dependency = (await FlakyServer.start()).always({ delayMs: 100 });
const app = await startChargingApp(setting.storeUrl, dependency.url, false);

/** A worker's life is counted in requests, so that on a machine of any speed it makes progress and dies in mid-call. */
async function letWork(): Promise<void> {
  const [lastRequest, endsAt] = [dependency.calls + 15 + Math.random() * 50, Date.now() + LONGEST_LIFE_MS];
  while (dependency.calls < lastRequest && Date.now() < endsAt) {
    setting.outages?.onProgress(dependency.calls / CALLS);
    await sleep(5);
  }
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
      await withChild(WORKER, { args: [setting.storeUrl, dependency.url] }, letWork);
      // A call whose status cannot be read in an outage is asked about again after the next kill.
      await Promise.allSettled(
        unfinished().map(async (call) => (call.state = (await tools.status(call.ticket)).state)),
      );
      console.log(`Killed worker ${++kills}; ${unfinished().length} calls to go.`);
    }
  };
  await Promise.all(Array.from({ length: WORKERS }, startAndKill));
  await setting.outages?.ended();

  const timesSeen = (path: string): number => dependency.requests.filter(({ url }) => url === path).length;
  const count = (test: (call: (typeof calls)[number]) => boolean): number => calls.filter(test).length;
  const figures = {
    kills,
    succeeded: count(({ state }) => state === 'succeeded'),
    deadLetters: await app.get(DeadLetters).count(),
    idempotentRepeated: count(({ tool, path }) => tool === 'sync' && timesSeen(path) > 1),
  };
  setting.report(figures, {
    unfinished: unfinished().length,
    succeededUnseen: count(({ state, path }) => state === 'succeeded' && timesSeen(path) === 0),
    idempotentDead: count(({ tool, state }) => tool === 'sync' && state === 'dead'),
    chargedTwice: count(({ tool, path }) => tool === 'charge' && timesSeen(path) > 1),
  });
} finally {
  await app.close();
  await Promise.all([dependency.stop(), setting.stop()]);
}
