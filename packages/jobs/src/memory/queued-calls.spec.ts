import { describe, expect, it } from '@jest/globals';
import { currentCall } from 'nestjs-breakwater';
import {
  advance,
  AMPLE_MS,
  gate,
  outage,
  refused,
  useFakeClock,
} from '../../../../libs/test-kit/src/fixtures.js';
import { jobOf } from '../../../../libs/test-kit/src/job-stores.js';
import {
  declined,
  SharedQueue,
  startJob,
  TAKEOVER_MS,
  TICKET,
  untilAborted,
} from '../../../../libs/test-kit/src/shared-queue.js';

useFakeClock();

it('makes a dead letter of a refused call, with one alert and one event', async () => {
  const { tools, deadLetters, resilience, alerts, logs, queue } = await startJob('sync', {
    script: { pay: [declined] },
    submit: { delay: 100 },
  });
  const events = [];
  resilience.events$.subscribe((event) => event.type === 'dead-letter' && events.push(event));
  await advance(5_000);
  expect(await deadLetters.get(TICKET)).toMatchObject({
    reason: 'permanent',
    mayHaveHappened: false,
    error: { kind: 'business' },
  });
  expect(events).toMatchObject([{ ticket: TICKET, code: 'DECLINED', operation: 'sync' }]);
  expect([queue.trail, alerts.length, await tools.cancel(TICKET)]).toEqual(['pay', 1, false]);
  expect(JSON.stringify(logs.errors)).toContain('Job sync, now the dead letter job,');
});

it('tries an idempotent call that may have happened again, and keeps the doubt if it then fails', async () => {
  const { deadLetters, queue } = await startJob('sync', { script: { pay: [outage, declined] } });
  await advance(1_100);
  expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
    'pay, pay',
    { reason: 'in-doubt', mayHaveHappened: true },
  ]);
});

it("does not take an abort of the method's own for a shutdown, which would repeat it at once", async () => {
  const { tools, queue } = await startJob('sync', {
    script: { pay: [() => Promise.reject(new DOMException('Stopped', 'AbortError'))] },
  });
  await advance(5_000);
  expect([queue.trail, (await tools.status(TICKET)).state]).toEqual(['pay', 'dead']);
});

it('leaves the ending of a call to the next worker once the lock is lost', async () => {
  const { tools, queue, link } = await startJob('charge', { script: { pay: [untilAborted] } });
  link.cut();
  await advance(TAKEOVER_MS);
  link.mend();
  await advance();
  expect(link.writes).toEqual(['began']);
  await queue.startWorker();
  await advance(TAKEOVER_MS);
  expect([queue.trail, (await tools.status(TICKET)).state]).toEqual(['pay', 'dead']);
});

it('stops after maxTries', async () => {
  const { deadLetters, queue } = await startJob('charge', {
    script: { pay: [refused, refused] },
    tools: { charge: { queue: { maxTries: 2 } } },
  });
  await advance(5_000);
  expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
    'pay, pay',
    { reason: 'max-tries', mayHaveHappened: false },
  ]);
});

it('counts no try that its rate limit refused, and gives the turn of a cancelled job to the next', async () => {
  const { tools, queue } = await startJob('charge', {
    script: { third: [refused] },
    tools: { charge: { rateLimit: { limit: 1, per: '10s' }, queue: { maxTries: 2 } } },
  });
  await tools.submit('charge', 'second', { ticket: 'second' });
  await advance();
  await tools.cancel('second');
  await advance();
  await tools.submit('charge', 'third');
  await advance(11_000);
  expect(queue.trail).toBe('pay, third');
  await advance(11_000);
  expect(queue.trail).toBe('pay, third, third');
});

it.each([
  [null, { result: null }, []],
  ['x'.repeat(200), { isResultDropped: true }, [expect.stringContaining('over 100 bytes')]],
])('succeeds with a result that is null or too large (%#)', async (result, status, warnings) => {
  const { tools, logs, link } = await startJob('charge', {
    script: { pay: [() => result] },
    jobs: { maxBytes: 100 },
  });
  expect(await tools.status(TICKET)).toEqual({ state: 'succeeded', ...status });
  expect([logs.warnings, link.writes]).toEqual([warnings, ['began', 'ended']]);
});

it('runs no call whose beginning could not be stored, and tries again later', async () => {
  const { queue } = await startJob('charge', {
    prepare: (link) => link.before('began', () => Promise.reject(outage())),
  });
  expect(queue.trail).toBe('');
  await advance(1_000);
  expect(queue.trail).toBe('pay');
});

it('does not start a job that its store hands out early, though it is cancelled at once', async () => {
  const { tools, queue } = await startJob('charge', { submit: { delay: '1m' } });
  await (await queue.store.get(TICKET)).wake();
  await advance(1_000);
  expect(await queue.store.stateOf(TICKET)).toBe('delayed');
  await tools.cancel(TICKET);
  await advance();
  expect([await queue.store.stateOf(TICKET), await tools.status(TICKET), queue.trail]).toEqual([
    'finished',
    { state: 'cancelled' },
    '',
  ]);
});

describe('a cancellation', () => {
  it('that is stored just before the beginning stops the call', async () => {
    const { tools, queue } = await startJob('charge', {
      prepare: (link, shared) => link.before('began', () => shared.append({ type: 'cancelled' })),
    });
    await advance(1);
    expect([await queue.store.stateOf(TICKET), await tools.status(TICKET), queue.trail]).toEqual([
      'finished',
      { state: 'cancelled' },
      '',
    ]);
  });

  it.each([
    ['charge', 'dead'],
    ['sync', 'cancelled'],
  ])('of a running %s that may have happened leaves it %s', async (tool, state) => {
    const { tools, queue } = await startJob(tool, { script: { pay: [untilAborted] } });
    await tools.cancel(TICKET);
    await advance(500);
    expect([(await tools.status(TICKET)).state, queue.trail]).toEqual([state, 'pay']);
  });

  it('ends the wait for a callback, which then does not count', async () => {
    const { tools, queue } = await startJob('render');
    await tools.cancel(TICKET);
    await advance();
    expect([await queue.store.stateOf(TICKET), await tools.status(TICKET)]).toEqual([
      'finished',
      { state: 'cancelled' },
    ]);
    expect(await tools.complete(queue.runs[0].callbackToken)).toBe(false);
  });
});

describe('a callback tool', () => {
  it('has one token for all tries, and is in doubt once the callback is overdue', async () => {
    const { deadLetters, queue } = await startJob('render', {
      script: { pay: [refused] },
      jobs: { retry: { delay: 100, maxDelay: 100 } },
    });
    await advance(AMPLE_MS);
    expect(await deadLetters.count()).toBe(0);
    await advance(200);
    expect(await deadLetters.get(TICKET)).toMatchObject({
      reason: 'in-doubt',
      error: { code: 'CALLBACK_TIMEOUT' },
    });
    expect([queue.trail, queue.runs[0].callbackToken]).toEqual(['pay, pay', queue.runs[1].callbackToken]);
  });

  it.each([
    ['returns', () => undefined],
    ['fails', refused],
  ])('ends at once if its callback comes before it %s', async (_, outcome) => {
    const work = gate();
    const { tools, queue } = await startJob('render', { script: { pay: [() => work.promise] } });
    await tools.complete(queue.runs[0].callbackToken, 'early');
    work.open(outcome());
    await advance();
    expect([await tools.status(TICKET), queue.trail]).toEqual([
      { state: 'succeeded', result: 'early' },
      'pay',
    ]);
  });
});

describe('a call that has timed out and runs on', () => {
  async function timeOut(tool, retry?) {
    const work = gate();
    const job = await startJob(tool, {
      script: { pay: [() => work.promise] },
      tools: { [tool]: { timeout: 100 } },
      jobs: { retry },
    });
    await advance(100);
    return { ...job, work };
  }

  it('holds back its next try, with a warning after a minute, but no other job', async () => {
    const { tools, queue, logs, work } = await timeOut('sync', { delay: 25_000 });
    const warnings = () => logs.warnings.filter((line) => line.includes('A job waits to run sync'));
    await tools.submit('sync', 'other');
    await advance(59_000);
    expect(warnings()).toEqual([]);
    await advance(25_000);
    expect([queue.trail, warnings().length]).toEqual(['pay, other', 1]);
    work.open();
    await advance(25_000);
    expect(await tools.status(TICKET)).toEqual({ state: 'succeeded', result: 'pay done' });
  });

  it('makes a dead letter if it outlasts retry.for', async () => {
    const { deadLetters, queue } = await timeOut('sync', { for: 3_000 });
    await advance(5_000);
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
      'pay',
      {
        reason: 'out-of-time',
        mayHaveHappened: true,
        error: { code: 'TIMEOUT', message: expect.stringContaining('has not ended') },
      },
    ]);
  });

  it('is not repeated by a replay that comes before its end', async () => {
    const { deadLetters, queue, work } = await timeOut('charge');
    await deadLetters.replay(TICKET);
    await advance();
    work.open();
    await advance(5_000);
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject(['pay', { reason: 'in-doubt' }]);
    await deadLetters.replay(TICKET);
    await advance();
    expect(queue.trail).toBe('pay, pay');
  });
});

describe('a shutdown', () => {
  const jobs = { drainFor: 0 };

  it.each([
    ['sync', 'pay, pay, pay', 'succeeded'],
    ['charge', 'pay', 'dead'],
  ])('that aborts %s leaves the runs "%s", and costs no try', async (tool, trail, state) => {
    const signals = [];
    const { queue, close } = await startJob(tool, {
      script: { pay: [() => (signals.push(currentCall().signal), untilAborted()), refused] },
      tools: { [tool]: { queue: { maxTries: 2 } } },
      jobs,
    });
    await Promise.all([close(), advance(10)]);
    const { tools } = await queue.startWorker();
    await advance(1_100);
    expect([queue.trail, (await tools.status(TICKET)).state]).toEqual([trail, state]);
    expect(signals[0].reason).toMatchObject({ name: 'AbortError', message: 'The worker is shutting down' });
  });

  it('starts no further step of a plan', async () => {
    const work = gate();
    const { queue, close } = await startJob('order', {
      steps: { pay: { tool: 'charge' }, ship: { tool: 'charge', needs: ['pay'] } },
      script: { pay: [() => work.promise] },
    });
    const closed = close();
    await advance(10);
    work.open();
    await Promise.all([closed, advance(10)]);
    expect(queue.trail).toBe('pay');
    await queue.startWorker();
    expect(queue.trail).toBe('pay, ship');
  });
});

describe('a job from the outbox', () => {
  it('runs only as the first copy of its row, also after that job has been removed', async () => {
    const queue = new SharedQueue({ jobs: { keepFinishedFor: 1_000 } });
    const { tools } = await queue.startWorker();
    for (const copy of ['first', 'second']) {
      await queue.store.add({ ...jobOf(copy, copy), outbox: { row: 'row', copy } }, 0);
      await advance(86_400_000);
    }
    expect([queue.trail, await tools.status('second')]).toEqual(['first', { state: 'cancelled' }]);
  });

  it('is a dead letter if its ticket stands for other work, until a person replays it', async () => {
    const queue = new SharedQueue();
    const { deadLetters } = await queue.startWorker();
    await queue.store.add(
      { ...jobOf(TICKET, 'pay'), outbox: { row: 'row', copy: 'a', reusesTicket: true } },
      0,
    );
    await advance();
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
      '',
      { error: { code: 'TICKET_REUSED', kind: 'programming' }, mayHaveHappened: false },
    ]);
    await deadLetters.replay(TICKET);
    await advance();
    expect(queue.trail).toBe('pay');
  });
});
