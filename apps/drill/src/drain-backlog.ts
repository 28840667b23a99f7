// Two workers drain a backlog under one shared rate limit, while other jobs keep coming.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { ToolExecutor } from 'nestjs-breakwater/tools';
import { ask, withChildren } from '../../../libs/load/src/child.js';
import { FlakyServer } from '../../../libs/servers/src/flaky-server.js';
import { startPacedApp } from './pacing/paced-app.js';
import { Setting, SETTING_OPTIONS } from './setting/setting.js';
import { report } from './twice/crew.js';

const { values } = parseArgs({
  options: { ...SETTING_OPTIONS, 'per-second': { type: 'string', default: '20' } },
});
const JOBS = 1_000;
const PER_SECOND = Number(values['per-second']);
const LEAST_SHARE_OF_RATE = 0.9;
const OTHER_JOB_EVERY_MS = 200;
const WORKER = new URL('pacing/worker.js', import.meta.url);

const setting = await Setting.start(values);
const endpoint = (await FlakyServer.start()).always({ delayMs: 20 });
const app = await startPacedApp(setting.storeUrl, endpoint.url, PER_SECOND, false);
const tools = app.get(ToolExecutor);

/** Submits other jobs until the backlog has arrived, and gives their tickets. */
async function submitOthers(giveUpAt: number): Promise<string[]> {
  const tickets: string[] = [];
  while (endpoint.calls < JOBS && Date.now() < giveUpAt) {
    tickets.push((await tools.submit('other', Date.now())).ticket);
    await sleep(OTHER_JOB_EVERY_MS);
  }
  return tickets;
}

async function waitOf(ticket: string): Promise<number> {
  return (await tools.status<number>(ticket)).result ?? Infinity;
}

try {
  const args = [setting.storeUrl, endpoint.url, String(PER_SECOND)];
  await withChildren(WORKER, [args, args], async (workers) => {
    const startedAt = Date.now();
    const others = submitOthers(startedAt + (3_000 * JOBS) / PER_SECOND);
    for (let number = 0; number < JOBS; number++) await tools.submit('deliver', number);
    const tickets = await others;
    const seconds = (Date.now() - startedAt) / 1_000;

    const waits = (await Promise.all(tickets.map(waitOf))).toSorted((a, b) => a - b);
    const refusals = await Promise.all(workers.map(({ child }) => ask<number>(child)));
    const delivered = new Set(endpoint.requests.map(({ url }) => url)).size;
    // The first second's allowance is there at the start, and costs no time.
    const shareOfRate = (delivered - PER_SECOND) / seconds / PER_SECOND;
    const figures = {
      store: values.store,
      delivered,
      deliveredTwice: endpoint.calls - delivered,
      seconds,
      shareOfRate: Number(shareOfRate.toFixed(3)),
      refusalsPerJob: refusals.reduce((sum, count) => sum + count) / JOBS,
      otherJobs: waits.length,
      otherMedianWaitMs: waits[Math.floor(waits.length / 2)],
      otherLongestWaitMs: waits.at(-1),
    };
    report(figures, delivered === JOBS && endpoint.calls === JOBS && shareOfRate >= LEAST_SHARE_OF_RATE);
  });
} finally {
  await app.close();
  await Promise.all([endpoint.stop(), setting.stop()]);
}
// The store's Redis client belongs to the app's code, and would keep reconnecting.
process.exit();
