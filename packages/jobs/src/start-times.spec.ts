import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { memoryJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { describeOnEveryQueue } from '../../../libs/test-kit/src/every-queue.js';
import { advance, afterTest, refused, until, useFakeClock } from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt, startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

const DAY_MS = 86_400_000;
const plans = { order: (input) => ({ steps: { pay: { tool: 'charge', input } } }) };
/** Each job's result is the time at which it ran. */
const start = (jobs, options?) => startAppOnQueue(jobs, { plans, behave: () => Date.now(), ...options });

describeOnEveryQueue('a start time', (newQueue) => {
  it('holds a job or plan until its delay or date, and one in the past runs now', async () => {
    const { tools, reach } = await start(await newQueue());
    const due = Date.now() + 300;
    await tools.submit('charge', 1, { ticket: 'tomorrow', delay: '1d' });
    await tools.submitPlan('order', 1, { ticket: 'next year', at: new Date(due + 365 * DAY_MS) });
    await tools.submit('charge', 1, { ticket: 'past', at: new Date(0) });
    const times = [{ delay: 300 }, { at: new Date(due) }];
    for (const time of times) {
      const submitted = [await tools.submit('charge', 1, time), await tools.submitPlan('order', 1, time)];
      const [job, plan] = [await reach(submitted[0].ticket), await reach(submitted[1].ticket)];
      expect(Math.min(job.result, plan.result.steps.pay.result)).toBeGreaterThanOrEqual(due);
    }
    const statuses = await Promise.all([reach('past'), tools.status('tomorrow'), tools.status('next year')]);
    expect(statuses.map(({ state }) => state)).toEqual(['succeeded', 'waiting', 'waiting']);
  });

  it('lets a reservation lapse, unless its job is cancelled first', async () => {
    const { tools, reach, payments } = await start(await newQueue());
    await tools.submit('undo', { orderId: 'paid' }, { ticket: 'lapse-paid', delay: '15m' });
    await tools.submit('undo', { orderId: 'unpaid' }, { ticket: 'lapse-unpaid', delay: 100 });
    // The first submission of a ticket fixes its time.
    await tools.submit('undo', { orderId: 'paid' }, { ticket: 'lapse-paid' });
    expect(await tools.cancel('lapse-paid')).toBe(true);
    expect([(await reach('lapse-paid')).state, (await reach('lapse-unpaid')).state]).toEqual([
      'cancelled',
      'succeeded',
    ]);
    expect(payments.runs.map(({ args }) => args)).toEqual([[{ orderId: 'unpaid' }]]);
  });

  it('is refused, with nothing stored, if it makes no sense', async () => {
    const { tools, resilience, payments } = await start(await newQueue());
    for (const [options, message] of [
      [{ at: new Date('soon') }, /at is an invalid Date/],
      [{ delay: new Date() }, /delay is a Date/],
      [{ delay: '' }, /delay is empty text/],
      [{ at: ' ' }, /at is empty text/],
      [{ deadline: '' }, /deadline/],
      [{ at: '2030-01-01' }, /at is .*use a valid Date/],
      [{ at: new Date(8.64e15) }, /at is more than 10 years away/],
      [{ delay: -1 }, /delay is -1/],
      [{ delay: '-5m' }, /delay is "-5m"/],
      [{ delay: Number.NaN }, /delay is NaN/],
      [{ delay: Date.now() }, /delay is more than 10 years away/],
      [{ delay: 1, at: new Date() }, /delay and at both/],
      [{ deadline: 0 }, /deadline/],
      [{ deadline: Date.now() }, /deadline/],
    ]) {
      await expect(tools.submit('charge', 1, options)).rejects.toThrow(message);
      await expect(tools.submitPlan('order', 1, options)).rejects.toThrow(message);
    }
    await expect(tools.submit('charge', 1, { deadline: '1m' })).rejects.toThrow('deadline');
    expect([await resilience.countBacklog(), payments.runs]).toEqual([0, []]);
  });
});

describe('on a fake clock', () => {
  useFakeClock();

  it('runs a job after a delay that is longer than any timer', async () => {
    const { tools, payments } = await start(memoryJobs());
    await tools.submit('charge', 1, { delay: '40d' });
    await advance(40 * DAY_MS - 1);
    expect(payments.runs).toHaveLength(0);
    await advance(1);
    expect(payments.runs).toHaveLength(1);
  });

  it("tries a tool for as long as its own queue.retry says, and others for the queue's day", async () => {
    const { tools, deadLetters, payments } = await start(memoryJobs({ retry: { delay: '1h' } }), {
      tools: { sync: { queue: { retry: { for: '3d', delay: '12h' } } } },
      behave: () => Promise.reject(refused()),
    });
    for (const ticket of ['sync', 'undo']) await tools.submit(ticket, 1, { ticket });
    const deadAfter = async (ms) =>
      advance(ms).then(async () => (await deadLetters.list()).map(({ id }) => id));
    expect([await deadAfter(2.9 * DAY_MS), await deadAfter(0.2 * DAY_MS)]).toEqual([
      ['undo'],
      ['sync', 'undo'],
    ]);
    expect(payments.runs.filter(({ tool }) => tool === 'sync')).toHaveLength(7);
  });
});

describeWithPostgres('a start time in a transaction', () => {
  async function expectDelayKept(queueOn) {
    const postgres = await startPostgres('fsync=on');
    afterTest(() => postgres.stop());
    const query = (sql, values) => postgres.pool.query(sql, values);
    const { tools, reach } = await start(await queueOn(postgres, { dialect: 'postgres', query }));
    const due = Date.now() + 700;
    await tools.submit('charge', 1, { ticket: 'job', delay: 700, transaction: query });
    await tools.submitPlan('order', 1, { ticket: 'plan', at: new Date(due), transaction: query });
    const [job, plan] = [await reach('job'), await reach('plan')];
    expect(Math.min(job.result, plan.result.steps.pay.result)).toBeGreaterThanOrEqual(due);
  }

  it('holds in the same database', () =>
    expectDelayKept(({ port }) => jobsAt(`postgres://test@127.0.0.1:${port}/postgres`)));

  it('holds through the outbox to memory', () => expectDelayKept((_, outbox) => memoryJobs({ outbox })));

  describeWithRedis('with Redis', () => {
    it('holds through the outbox', () =>
      expectDelayKept(async (_, outbox) => jobsAt((await startRedis()).url, { outbox })));
  });

  it('gives its outbox row format 2, since a relay that knows only format 1 would run it at once', async () => {
    const postgres = await startPostgres();
    afterTest(() => postgres.stop());
    const query = (sql, values?) => postgres.pool.query(sql, values);
    const { tools } = await start(memoryJobs({ worker: false, outbox: { dialect: 'postgres', query } }));
    for (const delay of [0, '1h']) await tools.submit('charge', 1, { delay, transaction: query });
    const { rows } = await query('select format from breakwater_outbox order by created_at');
    expect(rows).toEqual([{ format: 1 }, { format: 2 }]);
  });
});

describeOnEachQueue('a nightly batch', () => {
  it('runs once, though @Cron fires in every process', async () => {
    const [{ url }, days, tickets] = [await startQueue(), [], []];
    @Injectable()
    class Invoices {
      constructor(readonly tools: ToolExecutor) {}

      @Cron('0 2 * * *', { timeZone: 'UTC', name: 'nightly' })
      async submitTonight() {
        const day = new Date().toISOString().slice(0, 10);
        tickets.push(
          await this.tools.submit(
            'send_invoices',
            { day },
            { ticket: `invoices-${day}`, priority: 'background' },
          ),
        );
      }

      @Tool('send_invoices') async send({ day }) {
        days.push(day);
      }
    }
    const startProcess = () =>
      startContext({
        resilience: { jobs: jobsAt(url) },
        imports: [ToolsModule.register(), ScheduleModule.forRoot()],
        providers: [Invoices],
      });
    const fleet = [await startProcess(), await startProcess(), await startProcess()];
    const fire = ({ app }) => app.get(SchedulerRegistry).getCronJob('nightly').fireOnTick();
    const isIdleAfter = async (count) =>
      tickets.length === count && (await fleet[0].resilience.countBacklog()) === 0;
    await Promise.all(fleet.slice(1).map(fire));
    await until(() => isIdleAfter(2));
    // A process whose clock is behind fires after the batch has ended.
    await fire(fleet[0]);
    await until(() => isIdleAfter(3));
    expect(days).toHaveLength(1);
  });
});
