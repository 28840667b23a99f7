import { beforeEach, describe, expect, it } from '@jest/globals';
import { Scope } from '@nestjs/common';
import { BusinessException, classify, createPolicy, failureContext } from 'nestjs-breakwater';
import {
  AMPLE_MS,
  failureOf,
  gate,
  outage,
  quiet,
  refused,
  sleep,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt, Payments, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { RequestScope } from '../../core/src/context/request-scope.js';
import { runInScope } from '../../core/src/context/scope.js';
import { QueueUnavailableException } from './index.js';

const failTimes = (count, makeError) => {
  let left = count;
  return () => (left-- > 0 ? Promise.reject(makeError()) : 'done');
};
const inRequest = (id, work) => runInScope(new RequestScope(id), work);

describeOnEachQueue('jobs', () => {
  let queue;
  beforeEach(async () => {
    queue = await startQueue();
  });
  const start = (options) => startJobsApp(queue.url, options);

  describe('a submitted call', () => {
    it('is queued, runs in another process under its request id, and stores nothing new for the same ticket', async () => {
      const web = await start({ worker: false });
      for (const input of [{ cents: 5, note: undefined }, { cents: 5 }])
        await inRequest('r-1', () => web.tools.submit('charge', input, { ticket: 'order:7' }));
      expect(await web.tools.status('order:7')).toEqual({ state: 'queued' });
      const { payments } = await start();
      expect(await web.reach('order:7')).toEqual({ state: 'succeeded', result: 'done' });
      expect([web.payments.runs, payments.runs]).toMatchObject([
        [],
        [{ args: [{ cents: 5 }], requestId: 'r-1' }],
      ]);
      await expect(web.tools.status('other')).rejects.toMatchObject({ status: 404, code: 'UNKNOWN_TICKET' });
    });

    it.each([
      ['charge', refused],
      ['sync', outage],
    ])('to %s waits out an outage with one key, and no fallback marks it done', async (tool, makeError) => {
      const { tools, payments, reach } = await start();
      payments.behave = failTimes(3, makeError);
      expect(await reach((await tools.submit(tool, 1)).ticket)).toEqual({
        state: 'succeeded',
        result: 'done',
      });
      expect([payments.runs.length, new Set(payments.runs.map((run) => run.idempotencyKey)).size]).toEqual([
        4, 1,
      ]);
    });

    it('waits while its circuit is open', async () => {
      const { tools, payments, reach, resilience } = await start();
      resilience.breaker('charge').forceOpen();
      const { ticket } = await tools.submit('charge');
      await reach(ticket, ['waiting']);
      expect(payments.runs).toEqual([]);
      resilience.breaker('charge').reset();
      expect((await reach(ticket)).state).toBe('succeeded');
    });

    it('waits a second at first, and then twice as long', async () => {
      const [{ tools, payments, reach }, delays] = [await start({ retry: {} }), []];
      payments.behave = failTimes(5, refused);
      const { ticket } = await tools.submit('charge', 1, { ticket: 'a' });
      for (const runs of [1, 2]) {
        await until(() => payments.runs.length === runs);
        await reach(ticket, ['waiting']);
        const [began, postponed] = (await queue.linesOf('a')).slice(-2).map((line) => JSON.parse(line));
        delays.push(Math.floor((postponed.until - began.at) / 1_000));
      }
      expect(delays).toEqual([1, 2]);
    });

    it.each([
      [new Date(), 'input is an instance of Date'],
      [{ items: [{ cents: 1n }] }, 'input.items.0.cents is of type bigint'],
      [[undefined], 'input.0 is of type undefined'],
      [{ total: Number.NaN }, 'input.total is NaN'],
      ['x'.repeat(300_000), 'at most 262144 can be queued'],
    ])('is refused if its input would not come back the same (%#)', async (input, message) => {
      const { tools } = await start({ worker: false });
      await expect(tools.submit('charge', input, { ticket: 'a' })).rejects.toThrow(message);
      await expect(tools.status('a')).rejects.toThrow('unknown');
    });

    it('is queued once by a method that is retried', async () => {
      const { tools, payments, reach } = await start();
      const tickets = [];
      const work = async () =>
        tickets.push((await tools.submit('charge', 1)).ticket) && Promise.reject(refused());
      for (const idempotent of [false, true])
        await failureOf(createPolicy({ retry: { delay: 1 }, idempotent, logger: quiet }).execute(work));
      for (const ticket of tickets) await reach(ticket);
      expect([tickets.length, payments.runs.length]).toEqual([4, 2]);
    });

    it('is finished before the app closes', async () => {
      const [worker, web, held] = [await start(), await start({ worker: false }), gate()];
      worker.payments.behave = () => held.promise;
      const { ticket } = await web.tools.submit('charge');
      await until(() => worker.payments.runs.length > 0);
      await Promise.all([worker.close(), sleep(50).then(() => held.open('late'))]);
      expect(await web.tools.status(ticket)).toEqual({ state: 'succeeded', result: 'late' });
    });
  });

  describe('a dead letter', () => {
    it.each([
      ['may have happened', 'charge', outage, { code: 'DOWN', delivery: 'unknown' }],
      [
        'was declined',
        'sync',
        () => new BusinessException('DECLINED', 'No'),
        { code: 'DECLINED', kind: 'business' },
      ],
      [
        'has a bug',
        'sync',
        () => new TypeError('in https://a.example/?key=secret'),
        { kind: 'programming', message: 'in https://a.example/?[hidden]' },
      ],
    ])('is what becomes of a call that %s', async (_, tool, makeError, error) => {
      const { tools, payments, reach, deadLetters, alerts } = await start();
      payments.behave = failTimes(9, makeError);
      const { ticket } = await inRequest('r-2', () => tools.submit(tool, { cents: 5 }));
      expect(await reach(ticket)).toEqual({
        state: 'dead',
        error: { code: expect.any(String), message: expect.not.stringContaining('example') },
      });
      const context = { operation: `Payments.${tool}`, attempts: 1 };
      expect(await deadLetters.list()).toMatchObject([
        { id: ticket, name: tool, input: { cents: 5 }, requestId: 'r-2', error: { ...error, context } },
      ]);
      expect([payments.runs.length, alerts]).toMatchObject([
        1,
        [{ requestId: 'r-2', kind: error.kind ?? 'system' }],
      ]);
    });

    it('is what becomes of a call that fails for too long', async () => {
      const { tools, payments, reach } = await start({ retry: { delay: 20, for: AMPLE_MS } });
      payments.behave = failTimes(Infinity, refused);
      expect(await reach((await tools.submit('charge')).ticket)).toMatchObject({
        state: 'dead',
        error: { code: 'SERVICE_UNAVAILABLE' },
      });
      expect(payments.runs.length).toBeGreaterThan(1);
    });

    it('is what becomes of a job for a method that no longer exists', async () => {
      const old = await start({ worker: false });
      old.payments.behave = failTimes(9, refused);
      await old.payments.deferring('a');
      await startContext({
        resilience: {
          jobs: jobsAt(queue.url, { retry: { delay: 20, for: 100 } }),
        },
      });
      await until(() => old.deadLetters.count());
      expect(await old.deadLetters.list()).toMatchObject([
        { args: ['a'], error: { message: expect.stringContaining('no method named Payments.deferring') } },
      ]);
    });

    it('can be replayed once with the same key, or discarded, and outlives finished jobs', async () => {
      const { tools, payments, reach, deadLetters } = await start({ keepFinishedFor: AMPLE_MS });
      payments.behave = failTimes(2, outage);
      for (const ticket of ['a', 'b']) await reach((await tools.submit('charge', ticket, { ticket })).ticket);
      await Promise.allSettled([deadLetters.replay('a'), deadLetters.replay('a')]);
      expect((await reach('a')).state).toBe('succeeded');
      expect(payments.runs).toMatchObject([
        { args: ['a'] },
        { args: ['b'] },
        { args: ['a'], idempotencyKey: payments.runs[0].idempotencyKey },
      ]);

      await until(() =>
        tools.status('a').then(
          () => false,
          () => true,
        ),
      );
      expect((await deadLetters.list()).map(({ id }) => id)).toEqual(['b']);
      await deadLetters.discard('b');
      expect(await deadLetters.count()).toBe(0);
      await expect(deadLetters.replay('b')).rejects.toMatchObject({ status: 404 });
    });
  });

  describe('defer', () => {
    it('answers once the call is stored, and runs it later with the same arguments and key, never deferring again', async () => {
      const { payments, resilience, reach } = await start();
      const tickets = [];
      resilience.events$.subscribe((event) => event.type === 'queued' && tickets.push(event.ticket));
      payments.behave = failTimes(6, refused);
      expect(await inRequest('r-3', () => payments.deferring('a', undefined, { b: 1 }))).toBe('queued');
      expect(await reach(tickets[0])).toEqual({ state: 'succeeded', result: 'done' });
      expect(payments.runs).toEqual(
        Array(7).fill({ ...payments.runs[0], args: ['a', undefined, { b: 1 }], requestId: 'r-3' }),
      );
      expect(tickets).toHaveLength(1);
    });

    it('stores nothing, and rethrows, when the call may have happened', async () => {
      const { payments } = await start();
      const error = outage();
      payments.behave = () => Promise.reject(error);
      expect(await failureOf(payments.deferring())).toBe(error);
      expect(await queue.countJobs()).toBe(0);
    });

    it('counts as a write for an enclosing retry', async () => {
      const { payments } = await start({ worker: false });
      payments.behave = failTimes(99, refused);
      await failureOf(
        createPolicy({ retry: { delay: 1 }, logger: quiet }).execute(() =>
          payments.deferring().then(() => Promise.reject(refused())),
        ),
      );
      expect(await queue.countJobs()).toBe(1);
    });

    it('is refused on a request-scoped provider', async () => {
      const providers = [{ provide: 'x', useClass: Payments, scope: Scope.REQUEST }];
      const error = await failureOf(
        startContext({
          resilience: { jobs: jobsAt(queue.url) },
          providers,
        }),
      );
      expect(error.message).toContain('@Fallback on Payments.deferring: a worker has no request');
    });
  });
});

describeWithRedis('a Redis in trouble', () => {
  let redis;
  beforeEach(async () => {
    redis = await startRedis();
  });
  const start = (options) => startJobsApp(redis.url, options);

  it.each([
    ['down from the start', (server) => server.kill(), () => undefined],
    ['killed', () => undefined, (server) => server.kill()],
    ['frozen', () => undefined, (server) => server.freeze()],
  ])(
    'with Redis %s, submit and defer fail with their ticket, and the app still closes',
    async (_, before, after) => {
      await before(redis);
      const { tools, payments, close } = await start();
      await sleep(200);
      await after(redis);
      payments.behave = failTimes(9, refused);
      const errors = await Promise.all([
        failureOf(tools.submit('charge', 1, { ticket: 'a' })),
        failureOf(payments.deferring()),
      ]);
      for (const error of errors) {
        expect(error).toBeInstanceOf(QueueUnavailableException);
        expect([classify(error).delivery, error.ticket]).toEqual(['unknown', expect.any(String)]);
      }
      expect(failureContext(errors[1])).toMatchObject({
        delivery: 'unknown',
        originalError: { code: 'ECONNREFUSED' },
      });
      await close();
    },
  );

  it('loses no call and repeats none when Redis restarts under a running one', async () => {
    const durable = await startRedis('--appendonly', 'yes', '--appendfsync', 'always');
    const [{ tools, payments, reach }, held] = [
      await startJobsApp(durable.url, { lockDuration: '1s' }),
      gate(),
    ];
    payments.behave = () => held.promise;
    const { ticket } = await tools.submit('charge');
    await until(() => payments.runs.length > 0);
    await durable.kill();
    held.open('done');
    await sleep(1_200);
    await durable.restart();
    await until(() => tools.status(ticket).catch(() => false));
    expect([await reach(ticket), payments.runs.length]).toEqual([{ state: 'succeeded', result: 'done' }, 1]);
  });
});
