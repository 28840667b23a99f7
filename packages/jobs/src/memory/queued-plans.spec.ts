import { describe, expect, it } from '@jest/globals';
import { currentCall } from 'nestjs-breakwater';
import {
  advance,
  gate,
  outage,
  refused,
  sleep,
  useFakeClock,
} from '../../../../libs/test-kit/src/fixtures.js';
import { declined, startJob, TICKET, untilAborted } from '../../../../libs/test-kit/src/shared-queue.js';

const stock = { tool: 'sync', compensate: 'undo' };
const pay = { tool: 'charge', needs: ['stock'], compensate: 'undo' };
const ship = { tool: 'charge', needs: ['pay'] };

const statusesOf = ({ result }) =>
  Object.values(result.steps)
    .map(({ status }) => status)
    .join(' ');

useFakeClock();

it('gives each step a key of its own, and stores its ending with the next beginning', async () => {
  const { tools, queue, link, alerts } = await startJob('order', { steps: { stock, pay } });
  expect(await tools.status(TICKET)).toEqual({
    state: 'succeeded',
    result: {
      status: 'succeeded',
      steps: {
        stock: { status: 'succeeded', result: 'stock done' },
        pay: { status: 'succeeded', result: 'pay done' },
      },
    },
  });
  expect(new Set(queue.runs.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
  expect([link.writes, alerts]).toEqual([['began', 'ended+began', 'ended+closed'], []]);
});

it('stores an ending at once while another step runs', async () => {
  const { tools } = await startJob('order', {
    steps: { stock, pay: { tool: 'charge' } },
    script: { pay: [untilAborted] },
  });
  expect((await tools.status(TICKET)).steps).toEqual({ stock: 'succeeded', pay: 'running' });
});

it('gives every try of a step, and its compensation, the input of its first', async () => {
  let made = 0;
  const { queue } = await startJob('order', {
    steps: { stock: { ...stock, input: () => `stock ${++made}` }, pay },
    script: { 'stock 1': [refused], pay: [declined] },
  });
  await advance(1_100);
  expect([queue.trail, made]).toEqual(['stock 1, stock 1, pay, undo stock 1', 1]);
  expect(queue.runs[3].args).toEqual([{ input: 'stock 1', result: 'stock 1 done' }]);
});

it('tries each step at its own time', async () => {
  const { queue } = await startJob('order', {
    steps: { stock, pay: { tool: 'charge' } },
    script: { stock: [refused], pay: [refused] },
    tools: { charge: { queue: { retry: { delay: '5s' } } } },
  });
  await advance(1_100);
  expect(queue.trail).toBe('stock, pay, stock');
  await advance(4_400);
  expect(queue.trail).toBe('stock, pay, stock, pay');
});

it.each([
  ['throws', () => JSON.parse('{')],
  ['is no plain data', () => new Map()],
  ['is too large', () => 'x'.repeat(200)],
  ['is a result that was too large to keep', (results) => results.stock],
])('fails a step without running it if its input %s', async (_, input) => {
  const { tools, queue } = await startJob('order', {
    steps: { stock, pay: { ...pay, input } },
    script: { stock: [() => 'x'.repeat(200)] },
    jobs: { maxBytes: 100 },
  });
  expect([queue.trail, statusesOf(await tools.status(TICKET))]).toEqual([
    'stock, undo stock',
    'compensated failed',
  ]);
});

it('has room for both the largest input and the largest result in a compensation', async () => {
  const large = 'x'.repeat(90);
  const { tools } = await startJob('order', {
    steps: { stock: { ...stock, input: large }, pay },
    script: { pay: [declined] },
    jobs: { maxBytes: 100 },
  });
  expect(statusesOf(await tools.status(TICKET))).toBe('compensated failed');
});

describe('a plan that fails', () => {
  it('is undone in the reverse of the order in which its steps ended, though it is read anew', async () => {
    const { tools, queue, alerts, resilience } = await startJob('order', {
      steps: { slow: stock, stock, pay: { ...pay, needs: ['slow', 'stock'] }, ship },
      script: { slow: [() => sleep(10)], pay: [refused, declined], 'undo stock': [refused] },
    });
    await advance(10);
    const events = [];
    resilience.events$.subscribe(
      ({ type, step, status }) => type === 'step' && events.push(`${step} ${status}`),
    );
    await advance(3_000);
    expect([queue.trail, alerts]).toEqual(['slow, stock, pay, pay, undo slow, undo stock, undo stock', []]);
    expect(events).toEqual([
      'pay running',
      'pay failed',
      'slow compensated',
      'stock compensated',
      'ship skipped',
    ]);
    const { state, result } = await tools.status(TICKET);
    expect([state, result.steps.pay]).toEqual([
      'succeeded',
      { status: 'failed', error: { code: 'DECLINED', message: 'No' } },
    ]);
  });

  it('gives up a step that waits for its next try, but waits for a callback', async () => {
    const { tools, queue } = await startJob('order', {
      steps: { stock, render: { tool: 'render', compensate: 'undo' }, pay: { tool: 'charge' } },
      script: { stock: [refused], pay: [() => sleep(10).then(declined)] },
    });
    await advance(2_000);
    expect(queue.trail).toBe('stock, render, pay');
    await tools.complete(queue.runs[1].callbackToken);
    await advance();
    expect(statusesOf(await tools.status(TICKET))).toBe('failed compensated failed');
  });

  it('does not let a compensation overtake its step that runs on', async () => {
    const work = gate();
    const { queue } = await startJob('order', {
      steps: { stock },
      script: { stock: [() => work.promise] },
      tools: { sync: { timeout: 100, queue: { maxTries: 1 } } },
    });
    await advance(3_000);
    expect(queue.trail).toBe('stock');
    work.open();
    await advance(1_000);
    expect([queue.trail, queue.runs[1].args]).toEqual(['stock, undo stock', [{ input: 'stock' }]]);
  });

  it('is a dead letter if a compensation fails, and a replay repeats only that', async () => {
    const { tools, deadLetters, queue } = await startJob('order', {
      steps: { stock, pay, ship },
      script: { ship: [declined], 'undo pay': [declined] },
    });
    const error = { code: 'DECLINED', message: 'No' };
    const letter = await deadLetters.get(TICKET);
    expect(letter).toMatchObject({ step: 'pay', reason: 'not-undone' });
    expect(letter.result.steps.pay).toEqual({
      status: 'compensation-failed',
      result: 'pay done',
      error,
      compensationError: error,
    });
    await deadLetters.replay(TICKET);
    await advance();
    expect(queue.trail).toBe('stock, pay, ship, undo pay, undo stock, undo pay');
    expect(statusesOf(await tools.status(TICKET))).toBe('compensated compensated failed');
  });
});

it.each([
  // The step `pay`, what its runs throw, whether `ship` is declined, then: the statuses, the dead step and the alerts.
  [{}, [outage], false, 'succeeded unknown skipped', 'pay', 1],
  [
    { compensate: undefined, tool: 'sync' },
    [outage, declined],
    false,
    'compensated failed skipped',
    'pay',
    1,
  ],
  [{ tool: 'sync' }, [outage, declined], false, 'compensated compensated skipped', undefined, 1],
  [
    { compensate: undefined },
    [() => new TypeError('A bug')],
    false,
    'compensated failed skipped',
    undefined,
    1,
  ],
  [{ optional: true }, [outage], false, 'succeeded unknown succeeded', undefined, 1],
  [{ optional: true }, [outage], true, 'compensated unknown failed', 'pay', 2],
  [{ optional: true, compensate: undefined }, [outage], true, 'compensated unknown failed', undefined, 1],
  [{ optional: true }, [declined], true, 'compensated failed failed', undefined, 0],
])(
  'asks a person only about a step in doubt that it cannot make good (%#)',
  async (fields, failures, isDeclined, statuses, deadStep, alertCount) => {
    const { tools, deadLetters, alerts } = await startJob('order', {
      steps: { stock, pay: { ...pay, ...fields }, ship },
      script: { pay: [...failures], ship: isDeclined ? [declined] : [] },
    });
    await advance(1_100);
    expect([
      statusesOf(await tools.status(TICKET)),
      (await deadLetters.get(TICKET))?.step,
      alerts.length,
    ]).toEqual([statuses, deadStep, alertCount]);
  },
);

describe('a cancellation', () => {
  it('aborts the running step, and not the compensations', async () => {
    const reasons = [];
    const noteReason = () => void reasons.push(currentCall().signal.reason?.message);
    const { tools, queue, alerts } = await startJob('order', {
      steps: { stock, pay: { ...pay, tool: 'sync' }, ship },
      script: {
        pay: [() => untilAborted().finally(noteReason)],
        'undo stock': [() => sleep(1_000).then(noteReason)],
      },
    });
    await tools.cancel(TICKET);
    await advance(2_000);
    const status = await tools.status(TICKET);
    expect([status.state, statusesOf(status), alerts]).toEqual([
      'cancelled',
      'compensated compensated skipped',
      [],
    ]);
    expect([queue.trail, reasons]).toEqual([
      'stock, pay, undo pay, undo stock',
      ['The job was cancelled', undefined],
    ]);
  });

  it('that is stored just before the plan closes undoes it', async () => {
    const { tools, queue } = await startJob('order', {
      steps: { stock },
      prepare: (link, shared) => link.before('ended+closed', () => shared.append({ type: 'cancelled' })),
    });
    await advance(1);
    expect([(await tools.status(TICKET)).state, queue.trail]).toEqual(['cancelled', 'stock, undo stock']);
  });
});

describe('a deadline', () => {
  it('ends the wait for a try at that moment, and is lifted by a replay', async () => {
    const { tools, deadLetters, queue } = await startJob('order', {
      steps: { stock, pay: { tool: 'charge' } },
      script: { stock: [refused], pay: [() => sleep(600).then(outage)] },
      submit: { deadline: 500 },
    });
    await advance(600);
    await deadLetters.replay(TICKET);
    await advance();
    expect([queue.trail, (await tools.status(TICKET)).result.status]).toEqual([
      'stock, pay, stock, pay',
      'succeeded',
    ]);
  });

  it('wakes a waiting plan, and undoes it without another try', async () => {
    const { tools, queue, link } = await startJob('order', {
      steps: { stock, pay },
      script: { pay: [refused], 'undo stock': [refused] },
      submit: { deadline: 500 },
    });
    await advance(499);
    expect(queue.trail).toBe('stock, pay');
    await advance(1);
    expect(queue.trail).toBe('stock, pay, undo stock');
    await advance(1_100);
    expect([
      (await tools.status(TICKET)).state,
      link.writes.filter((write) => write === 'expired').length,
    ]).toEqual(['cancelled', 1]);
  });
});
