import { execFileSync } from 'node:child_process';
import { describe, expect, it, jest } from '@jest/globals';
import { install } from '@sinonjs/fake-timers';
import { BusinessException, ConfigurationError, currentCall } from 'nestjs-breakwater';
import { memoryJobs, QueueUnavailableException } from 'nestjs-breakwater/jobs';
import {
  advance,
  afterTest,
  failureOf,
  gate,
  outage,
  refused,
  sleep,
  until,
  useFakeClock,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startAppOnQueue } from '../../../../libs/test-kit/src/jobs-app.js';

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

const plans = {
  order: (sku) => ({
    steps: {
      stock: { tool: 'sync', input: { sku }, compensate: 'undo' },
      pay: { tool: 'charge', needs: ['stock'], input: ({ stock }) => stock },
    },
  }),
};
const declined = () => new BusinessException('DECLINED', 'No');
const start = (options?, behave?) => startAppOnQueue(memoryJobs(options), { plans, behave });
const trailOf = ({ payments }) => payments.runs.map(({ tool }) => tool).join(' ');
const stateOf = async ({ tools }, ticket) => (await tools.status(ticket)).state;

/** `failures` lists, by tool, what its first runs throw. */
const failing =
  (failures) =>
  ({ tool }) =>
    failures[tool]?.length ? Promise.reject(failures[tool].shift()()) : `${tool} done`;

function untilAborted() {
  const { signal } = currentCall();
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
}

describe('on the real clock', () => {
  it('runs a tool once for a ticket, and refuses the ticket for another input', async () => {
    const app = await start();
    await app.tools.submit('charge', { orderId: 7 }, { ticket: 'a' });
    expect(await app.reach('a')).toEqual({ state: 'succeeded', result: 'done' });
    await app.tools.submit('charge', { orderId: 7 }, { ticket: 'a' });
    await expect(app.tools.submit('charge', { orderId: 8 }, { ticket: 'a' })).rejects.toMatchObject({
      code: 'TICKET_REUSED',
    });
    await app.reach((await app.tools.submit('sync', 'later')).ticket);
    expect(app.payments.runs.map(({ args }) => args)).toEqual([[{ orderId: 7 }], ['later']]);
  });

  it('gives each app an empty queue, though they share the value', async () => {
    const jobs = memoryJobs({ worker: false });
    const [first, second] = [await startAppOnQueue(jobs), await startAppOnQueue(jobs)];
    await first.tools.submit('charge', 1, { ticket: 'a' });
    await sleep(20);
    expect([await stateOf(first, 'a'), trailOf(first)]).toEqual(['queued', '']);
    await expect(second.tools.status('a')).rejects.toMatchObject({ code: 'UNKNOWN_TICKET' });
  });

  it('lets the event loop turn while jobs keep submitting jobs', async () => {
    const app = await start();
    let runsBeforeTurn;
    app.payments.behave = async ({ args: [left] }) => {
      if (left === 50) setImmediate(() => (runsBeforeTurn = app.payments.runs.length));
      if (left > 1) await app.tools.submit('sync', left - 1);
    };
    await app.tools.submit('sync', 50);
    await until(() => app.payments.runs.length === 50);
    expect(runsBeforeTurn).toBe(1);
  });

  it('aborts a job that outlasts drainFor, and refuses jobs once the app has closed', async () => {
    const app = await start({ drainFor: 0 }, untilAborted);
    await app.reach((await app.tools.submit('sync')).ticket, ['running']);
    await app.close();
    await expect(app.tools.submit('sync')).rejects.toThrow('The job queue is closed');
  });

  it('warns in production that it loses its jobs', async () => {
    expect((await start()).logs.warnings).toEqual([]);
    const env = jest.replaceProperty(process.env, 'NODE_ENV', 'production');
    afterTest(() => env.restore());
    expect((await start()).logs.warnings).toContainEqual(
      expect.stringContaining('memoryJobs: its jobs are lost'),
    );
  });

  it.each([
    [{ maxJobs: 0 }, /memoryJobs.*maxJobs/],
    [{ retry: { delay: 'soon' } }, /memoryJobs.*retry\.delay/],
    [{ connection: 'redis://127.0.0.1' }, /memoryJobs.*connection/],
  ])('refuses the options %j', (options, message) => {
    expect(() => memoryJobs(options as never)).toThrow(ConfigurationError);
    expect(() => memoryJobs(options as never)).toThrow(message);
  });
});

describe("on Jest's fake clock", () => {
  useFakeClock();

  it('tries again after 1 s, and then after twice as long', async () => {
    const app = await start({}, failing({ charge: [refused, refused] }));
    const { ticket } = await app.tools.submit('charge');
    await advance(999);
    expect([await app.tools.status(ticket), trailOf(app)]).toMatchObject([
      { state: 'waiting', waitingFor: { reason: 'retry' } },
      'charge',
    ]);
    await advance(2_000);
    expect(trailOf(app)).toBe('charge charge');
    await advance(400);
    expect([await stateOf(app, ticket), trailOf(app)]).toEqual(['succeeded', 'charge charge charge']);
  });

  it('tries for a day, leaves a dead letter, and replays it under the same key', async () => {
    const app = await start({}, () => Promise.reject(refused()));
    const { ticket } = await app.tools.submit('undo', 'order');
    await advance(DAY_MS - 10 * MINUTE_MS);
    expect(await stateOf(app, ticket)).toBe('waiting');
    await advance(30 * DAY_MS);
    expect(await app.deadLetters.list()).toMatchObject([
      { id: ticket, input: 'order', reason: 'out-of-time' },
    ]);
    // Nine waits that double up to 256 s, and then one every 5 minutes.
    expect(app.payments.runs).toHaveLength(296);

    app.payments.behave = () => 'mended';
    await app.deadLetters.replay(ticket);
    await advance();
    expect(await app.tools.status(ticket)).toEqual({ state: 'succeeded', result: 'mended' });
    expect(new Set(app.payments.runs.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(1);
  });

  it('never repeats a call that may have happened, and frees its ticket once it is discarded', async () => {
    const app = await start({}, failing({ charge: [outage] }));
    await app.tools.submit('charge', 1, { ticket: 'a' });
    await advance(DAY_MS);
    expect([await app.deadLetters.get('a'), trailOf(app)]).toMatchObject([
      { reason: 'in-doubt', mayHaveHappened: true },
      'charge',
    ]);
    await app.deadLetters.discard('a');
    await app.tools.submit('charge', 2, { ticket: 'a' });
    await advance();
    expect([await stateOf(app, 'a'), await app.deadLetters.count()]).toEqual(['succeeded', 0]);
  });

  it('takes a plan up where it waited, and undoes it when a step fails', async () => {
    const app = await start({}, failing({ charge: [refused, declined] }));
    const { ticket } = await app.tools.submitPlan('order', 'kettle');
    await advance();
    expect((await app.tools.status(ticket)).steps).toEqual({ stock: 'succeeded', pay: 'waiting' });
    await advance(MINUTE_MS);
    expect([await app.tools.status(ticket), trailOf(app)]).toMatchObject([
      { result: { status: 'failed', steps: { stock: { status: 'compensated' } } } },
      'sync charge charge undo',
    ]);
  });

  it('takes a callback once, and makes a dead letter of one that never comes', async () => {
    const app = await start();
    for (const ticket of ['answered', 'forgotten']) await app.tools.submit('render', ticket, { ticket });
    await advance();
    const [answered, forgotten] = app.payments.runs.map(({ callbackToken }) => callbackToken);
    expect([await app.tools.complete(answered, 1), await app.tools.complete(answered, 2)]).toEqual([
      true,
      false,
    ]);
    await advance();
    expect(await app.tools.status('answered')).toEqual({ state: 'succeeded', result: 1 });
    await advance(MINUTE_MS);
    expect(await app.tools.status('forgotten')).toMatchObject({ error: { code: 'CALLBACK_TIMEOUT' } });
    expect(await app.tools.complete(forgotten, 3)).toBe(false);
  });

  it('cancels a job that waits, and one that runs', async () => {
    const app = await start({}, ({ tool }) => {
      currentCall().progress({ pages: 4 });
      return tool === 'sync' ? untilAborted() : Promise.reject(refused());
    });
    for (const ticket of ['sync', 'charge']) await app.tools.submit(ticket, 1, { ticket });
    await advance();
    expect(await app.tools.status('sync')).toEqual({ state: 'running', progress: { pages: 4 } });
    expect([await app.tools.cancel('sync'), await app.tools.cancel('charge')]).toEqual([true, true]);
    await advance(1_000);
    expect([await stateOf(app, 'sync'), await stateOf(app, 'charge')]).toEqual(['cancelled', 'cancelled']);
    expect([trailOf(app), await app.tools.cancel('sync')]).toEqual(['sync charge', false]);
  });

  it('runs a deferred call later, with the same arguments and key', async () => {
    const app = await start({}, failing({ deferring: [refused, refused] }));
    const answer = app.payments.deferring('order', undefined, 7);
    await advance(500);
    expect([await answer, app.payments.runs.length]).toEqual(['queued', 2]);
    await advance(1_000);
    const [first, , later, ...rest] = app.payments.runs;
    expect([later.args, later.idempotencyKey, rest]).toEqual([
      ['order', undefined, 7],
      first.idempotencyKey,
      [],
    ]);
  });

  it('works off a backlog without any time passing', async () => {
    const app = await start({ concurrency: 2 });
    await Promise.all(Array.from({ length: 100 }, (_, index) => app.tools.submit('charge', index)));
    await advance();
    expect(app.payments.runs.map(({ args }) => args[0])).toEqual([...Array(100).keys()]);
  });

  it('keeps a running job when the clock jumps', async () => {
    const work = gate();
    const app = await start({}, () => work.promise);
    const { ticket } = await app.tools.submit('charge');
    await advance();
    jest.advanceTimersByTime(10 * MINUTE_MS);
    work.open('late');
    await advance();
    expect([await app.tools.status(ticket), trailOf(app)]).toEqual([
      { state: 'succeeded', result: 'late' },
      'charge',
    ]);
  });

  it('takes a job from a worker that is silent for a given lockDuration', async () => {
    const app = await start({ lockDuration: '30s' }, untilAborted);
    const { ticket } = await app.tools.submit('charge');
    await advance(MINUTE_MS);
    expect(await stateOf(app, ticket)).toBe('running');
    jest.advanceTimersByTime(MINUTE_MS);
    await advance(MINUTE_MS);
    expect([(await app.deadLetters.get(ticket))?.reason, trailOf(app)]).toEqual(['in-doubt', 'charge']);
  });

  it('comes to an end when all timers are run, and still has the result for a day', async () => {
    const app = await start({}, failing({ charge: [refused, refused] }));
    const { ticket } = await app.tools.submit('charge');
    await jest.runAllTimersAsync();
    await advance(DAY_MS - MINUTE_MS);
    expect(await stateOf(app, ticket)).toBe('succeeded');
    await advance(MINUTE_MS);
    await expect(app.tools.status(ticket)).rejects.toMatchObject({ code: 'UNKNOWN_TICKET' });
  });

  it('refuses a job beyond maxJobs, and drops none to make room', async () => {
    const app = await start({ maxJobs: 2, keepFinishedFor: '1m' }, failing({ charge: [declined] }));
    for (const ticket of ['charge', 'sync']) await app.tools.submit(ticket, 1, { ticket });
    await advance();
    const error = await failureOf(app.tools.submit('undo'));
    expect(error).toBeInstanceOf(QueueUnavailableException);
    expect(error.message).toMatch(/full, with 2 jobs.*maxJobs/);
    await app.tools.submit('sync', 1, { ticket: 'sync' });
    await advance(MINUTE_MS);
    await app.tools.submit('undo');
    await advance();
    expect([trailOf(app), await stateOf(app, 'charge')]).toEqual(['charge sync undo', 'dead']);
  });

  it('lets a running job finish at close, and leaves no timer', async () => {
    const app = await start({}, ({ tool }) => (tool === 'charge' ? Promise.reject(refused()) : sleep(200)));
    await app.tools.submit('charge');
    const { ticket } = await app.tools.submit('sync');
    await advance(100);
    const closed = app.close();
    await advance(100);
    await closed;
    expect([await stateOf(app, ticket), jest.getTimerCount()]).toEqual(['succeeded', 0]);
  });
});

it.each([
  ['before', true],
  ['after', false],
])("follows sinon's clock, with every timer faked %s the app starts", async (_, isFakedFirst) => {
  const behave = failing({ charge: [refused, refused] });
  const startedFirst = isFakedFirst ? undefined : await start({}, behave);
  const clock = install();
  try {
    const app = startedFirst ?? (await start({}, behave));
    const { ticket } = await app.tools.submit('charge');
    await clock.tickAsync(2_999);
    expect(await stateOf(app, ticket)).toBe('waiting');
    await clock.tickAsync(400);
    expect(await stateOf(app, ticket)).toBe('succeeded');
    await app.close();
    expect(clock.countTimers()).toBe(0);
  } finally {
    clock.uninstall();
  }
});

it("follows Vitest's clock", () => {
  const args = 'run --config packages/jobs/src/memory/vitest.config.mjs --reporter json'.split(' ');
  const report = execFileSync(process.execPath, ['node_modules/vitest/vitest.mjs', ...args], {
    encoding: 'utf8',
  });
  expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 1 });
});
