import { describe, expect, it } from '@jest/globals';
import { createPolicy } from 'nestjs-breakwater';
import { memoryJobs } from 'nestjs-breakwater/jobs';
import { describeOnEveryQueue } from '../../../libs/test-kit/src/every-queue.js';
import { advance, quiet, sleep, until, useFakeClock } from '../../../libs/test-kit/src/fixtures.js';
import { startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';

const HOUR_MS = 3_600_000;
const numbers = (length) => Array.from({ length }, (_, number) => number);
const limiting = (rateLimit) => ({ tools: { limited: { rateLimit } } });

describeOnEveryQueue('a job that a rate limit refuses', (newQueue) => {
  it('gets a turn of its own, and holds no worker even with maxWait', async () => {
    const { tools, reach, payments } = await startAppOnQueue(
      await newQueue({ concurrency: 1 }),
      limiting({ limit: 1, per: '1h', maxWait: '10h' }),
    );
    for (const number of numbers(4)) await tools.submit('limited', number, { ticket: `${number}` });
    await reach((await tools.submit('sync')).ticket);
    const waits = await Promise.all(
      ['1', '2', '3'].map(async (ticket) => (await reach(ticket, ['waiting'])).waitingFor),
    );
    const hours = waits.map(({ until: turn }) => Math.round((Date.parse(turn) - Date.now()) / HOUR_MS));
    expect([hours, payments.runs.length]).toEqual([[1, 2, 3], 2]);
    expect(waits.map(({ reason }) => reason)).toEqual(['limit', 'limit', 'limit']);
  });

  it('runs once when its turn comes, however long the queue would wait after a failure', async () => {
    const { tools, payments } = await startAppOnQueue(
      await newQueue({ retry: { delay: '1h' } }),
      limiting({ limit: 5, per: 100 }),
    );
    await Promise.all(numbers(25).map((number) => tools.submit('limited', number)));
    await until(() => payments.runs.length === 25);
    expect(payments.runs.map(({ args }) => args[0]).toSorted((a, b) => a - b)).toEqual(numbers(25));
  });
});

describe('on a fake clock', () => {
  useFakeClock();

  /** Each call reaches the limit up to 20 ms after its job starts, as on a real machine. */
  function behindLatency(rateLimit) {
    const policy = createPolicy({ rateLimit, logger: quiet });
    return async (number, send) => {
      await sleep((number * 7_919) % 21);
      await policy.execute(send);
    };
  }

  it.each([
    ['a sliding window', { limit: 5, per: '1s' }, false],
    ['a token bucket', { limit: 5, per: '1s', algorithm: 'token-bucket', burst: 1 }, false],
    ['a limit with a cost', { limit: 600, per: '1m', cost: 2 }, false],
    ['a nested limit, reached with a varying lag', { limit: 5, per: '1s' }, true],
    ['a nested limit of one, reached with a varying lag', { limit: 1, per: 200 }, true],
  ])(
    '1,000 jobs drain at 90%% of the rate of %s or more, and others run at once',
    async (_, rateLimit, isNested) => {
      const [sent, nested] = [[], behindLatency(rateLimit)];
      const { tools } = await startAppOnQueue(memoryJobs(), {
        tools: { sync: isNested ? {} : { rateLimit } },
        behave({ tool, args: [number] }) {
          const send = async () => void sent.push(number);
          if (tool === 'sync') return isNested ? nested(number, send) : send();
          return undefined;
        },
      });
      for (const number of numbers(1_000)) await tools.submit('sync', number);
      // At five a second they need 200 s.
      for (let tenth = 0; tenth < 10; tenth++) {
        await advance(200_000 / 0.9 / 10);
        const { ticket } = await tools.submit('undo');
        await advance(0);
        expect((await tools.status(ticket)).state).toBe('succeeded');
      }
      expect([sent.length, new Set(sent).size]).toEqual([1_000, 1_000]);
    },
  );

  it("keeps each key's line apart", async () => {
    const { tools, payments } = await startAppOnQueue(
      memoryJobs(),
      limiting({ limit: 1, per: '1s', key: (host) => host }),
    );
    for (const host of [...Array(50).fill('busy'), 'calm', 'calm']) await tools.submit('limited', host);
    await advance(1_100);
    expect(payments.runs.filter(({ args }) => args[0] === 'calm')).toHaveLength(2);
  });

  /** Submits that many jobs under a limit of one a second, and gives the function that cancels the first of them. */
  async function startWithBacklog(count) {
    const app = await startAppOnQueue(memoryJobs(), limiting({ limit: 1, per: '1s' }));
    for (const number of numbers(count)) await app.tools.submit('limited', number, { ticket: `${number}` });
    await advance(0);
    const cancel = (first) => Promise.all(numbers(first).map((number) => app.tools.cancel(`${number}`)));
    return { ...app, cancel };
  }

  it.each([0, 1_500, 10_000])(
    'does not make new jobs wait behind a backlog that was cancelled %i ms before',
    async (ms) => {
      const { tools, payments, cancel } = await startWithBacklog(100);
      await cancel(100);
      await advance(ms);
      for (const number of numbers(6)) await tools.submit('limited', number);
      await advance(6_100);
      expect(payments.runs).toHaveLength(7);
    },
  );

  it('moves up the jobs behind a cancelled backlog within maxDelay', async () => {
    const { payments, cancel } = await startWithBacklog(500);
    await cancel(490);
    await advance(310_000);
    expect(payments.runs).toHaveLength(11);
  });

  it('leaves a line that moves alone, however long it is', async () => {
    const { payments, resilience } = await startWithBacklog(400);
    let refusals = 0;
    resilience.events$.subscribe(({ type }) => type === 'rejected' && refusals++);
    await advance(400_000);
    expect([payments.runs.length, refusals]).toEqual([400, 0]);
  });

  it("does not give up on a backlog that outlasts retry.for under the tool's own limit", async () => {
    const { tools, payments, deadLetters } = await startAppOnQueue(
      memoryJobs(),
      limiting({ limit: 1, per: '10h' }),
    );
    for (const number of numbers(5)) await tools.submit('limited', number);
    await advance(41 * HOUR_MS);
    expect([payments.runs.length, await deadLetters.count()]).toEqual([5, 0]);
  });

  it('backs off, and gives up after retry.for, on a job that needs more of a nested limit than it can ever get', async () => {
    const policy = createPolicy({ rateLimit: { limit: 1, per: '1s' }, logger: quiet });
    const behave = () => policy.execute(async () => 1).then(() => policy.execute(async () => 2));
    const { tools, deadLetters, payments } = await startAppOnQueue(memoryJobs(), { behave });
    await tools.submit('sync');
    await advance(25 * HOUR_MS);
    expect(await deadLetters.list()).toMatchObject([{ reason: 'out-of-time' }]);
    expect(payments.runs.length).toBeLessThan(600);
  });
});
