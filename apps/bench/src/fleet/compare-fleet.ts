// What the dashboard of 50 processes with 200 operations each costs Redis, the serving process and the browser's line.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { SimulatedFleet } from '../../../../libs/load/src/simulated-fleet.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';

const PROCESSES = 50;
const OPERATIONS = 200;
const TRAFFIC_FOR_MS = 60_000;
const SECONDS = 10;

type Counts = Record<'scripts' | 'commands' | 'sent' | 'received', number>;

async function countsOf(redis: Redis): Promise<Counts> {
  const info = await redis.info('all');
  const sum = (pattern: RegExp): number =>
    [...info.matchAll(pattern)].reduce((total, [, n]) => total + Number(n), 0);
  return {
    scripts: sum(/^cmdstat_eval(?:sha)?:calls=(\d+)/gm),
    commands: sum(/^total_commands_processed:(\d+)/gm),
    sent: sum(/^total_net_output_bytes:(\d+)/gm),
    received: sum(/^total_net_input_bytes:(\d+)/gm),
  };
}

/** What Redis counts in a second, as Markdown cells, while `eachSecond` runs. */
async function measure(redis: Redis, eachSecond: () => Promise<unknown>): Promise<string> {
  const [before, startedAt] = [await countsOf(redis), performance.now()];
  for (let second = 0; second < SECONDS; second++) await Promise.all([eachSecond(), sleep(1_000)]);
  const [after, seconds] = [await countsOf(redis), (performance.now() - startedAt) / 1_000];
  const rate = (name: keyof Counts, unit = 1): string =>
    ((after[name] - before[name]) / seconds / unit).toFixed(0);
  return [rate('scripts'), rate('commands'), rate('received', 1_000), rate('sent', 1_000)].join(' | ');
}

export async function compareFleet(): Promise<void> {
  const server = await RedisServer.start();
  const redis = new Redis(server.url);
  const fleet = await SimulatedFleet.start(server.url, PROCESSES, OPERATIONS);
  try {
    const url = `${await fleet.dashboardUrl()}/data`;
    // Fills each chart's minute, so that no report is small for want of data.
    for (let turn = 0, startedAt = Date.now(); Date.now() - startedAt < TRAFFIC_FOR_MS; turn++)
      await fleet.exercise(turn % PROCESSES);
    const polls: { bytes: number; ms: number }[] = [];
    const poll = async (): Promise<void> => {
      const startedAt = performance.now();
      const { byteLength } = await (await fetch(url)).arrayBuffer();
      polls.push({ bytes: byteLength, ms: performance.now() - startedAt });
    };
    await poll();
    const watched = await measure(redis, poll);
    const { bytes, ms } = polls.toSorted((a, b) => a.ms - b.ms)[polls.length >> 1]!;
    const reports = await redis.hvals('fleet:f1:{fleet}:reports');
    const unwatched = await measure(redis, () => Promise.resolve());

    console.log(`\n${PROCESSES} processes of ${OPERATIONS} operations. Redis, each second:\n`);
    console.log(
      '| | Scripts | Commands, with those inside scripts | KB in | KB out |\n| --- | --- | --- | --- | --- |',
    );
    console.log(`| Nobody looks | ${unwatched} |\n| One page polls | ${watched} |`);
    const reportKb = reports.join('').length / reports.length / 1_000;
    console.log(
      `\nA report has ${reportKb.toFixed(0)} KB. The median poll gave the page ${(bytes / 1_000).toFixed(0)} KB in ${ms.toFixed(0)} ms.`,
    );
  } finally {
    await fleet.stop();
    redis.disconnect();
    await server.stop();
  }
}
