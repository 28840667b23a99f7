import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Injectable, type INestApplicationContext } from '@nestjs/common';
import { Bulkhead, CircuitBreaker, Fallback, RateLimit } from 'nestjs-breakwater';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { medianOfTurns } from '../turns.js';
import { liveHeap, startApp } from './harness.js';

const CALLS_PER_TURN = 50_000;

/** Runs inside the last call of a pass, when the keys, the queue or the plan are all held. */
type AtPeak = () => Promise<unknown>;
type Pass = (app: INestApplicationContext, size: number, atPeak: AtPeak) => Promise<unknown>;

@Injectable()
class Client {
  @RateLimit({ limit: 1_000, per: '30d', key: String })
  async limited(_key: number): Promise<void> {}

  @CircuitBreaker({ key: String })
  async broken(_key: number): Promise<void> {}

  @Fallback({ stale: { key: String } })
  async remembered(key: number): Promise<number> {
    return key;
  }

  @Bulkhead({ maxConcurrent: 1, maxQueue: 10_000, maxWait: '1m' })
  async queued(inside?: AtPeak): Promise<unknown> {
    return inside?.();
  }

  @Tool('step')
  async step(inside?: AtPeak): Promise<unknown> {
    return inside?.();
  }
}

function overKeys(method: 'limited' | 'broken' | 'remembered'): Pass {
  return async (app, size, atPeak) => {
    const client = app.get(Client);
    for (let key = 0; key < size; key++) await client[method](key);
    await atPeak();
  };
}

const throughQueue: Pass = (app, size, atPeak) => {
  const client = app.get(Client);
  return Promise.all(
    Array.from({ length: size }, (_, index) => client.queued(index === 0 ? atPeak : undefined)),
  );
};

const throughPlan: Pass = async (app, size, atPeak) => {
  const steps = Array.from({ length: size }, (_, index) => {
    const needs = [index - 1, index >> 1]
      .filter((earlier) => earlier >= 0 && earlier < index)
      .map((earlier) => `s${earlier}`);
    return [
      `s${index}`,
      { tool: 'step', needs, input: () => (index === size - 1 ? atPeak : undefined) },
    ] as const;
  });
  assert.equal((await app.get(ToolExecutor).run({ steps: Object.fromEntries(steps) })).status, 'succeeded');
};

const CASES: Readonly<Record<string, readonly [number, Pass]>> = {
  'rate limit keys': [5_000, overKeys('limited')],
  'circuit keys': [100, overKeys('broken')],
  'stale keys': [1_000, overKeys('remembered')],
  'queue length': [1_000, throughQueue],
  'plan size': [1_000, throughPlan],
};

const open = (): Promise<INestApplicationContext> =>
  startApp({ imports: [ToolsModule.register()], providers: [Client] });

async function timePerCall(app: INestApplicationContext, pass: Pass, size: number): Promise<number> {
  const before = process.cpuUsage();
  for (let calls = 0; calls < CALLS_PER_TURN; calls += size) await pass(app, size, nextTurn);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / CALLS_PER_TURN;
}

async function bytesPerCall(pass: Pass, size: number): Promise<number> {
  const app = await open();
  const before = await liveHeap();
  let peak = before;
  await pass(app, size, async () => (peak = await liveHeap()));
  await app.close();
  return (peak - before) / size;
}

export async function compareSizes(): Promise<void> {
  console.log('\nCost per call at ten times the size, as a ratio. 1 is level.');
  const rows: Record<string, object> = {};
  for (const [title, [small, pass]] of Object.entries(CASES)) {
    const sizes = [small, small * 10];
    const players = await Promise.all(sizes.map(async (size) => ({ size, app: await open() })));
    const times = await medianOfTurns(players, 3, ({ app, size }) => timePerCall(app, pass, size));
    const bytes = await medianOfTurns(sizes, 3, (size) => bytesPerCall(pass, size));
    await Promise.all(players.map(({ app }) => app.close()));
    const ratio = ([few = 0, many = 0]: number[]): number => +(many / few).toFixed(2);
    rows[title] = {
      sizes: sizes.join(' → '),
      time: ratio(times),
      memory: ratio(bytes),
      'bytes each': Math.round(bytes[1]!),
    };
  }
  console.table(rows);
}
