import { describe, expect, it } from '@jest/globals';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Queue } from 'bullmq';
import { BusinessException } from 'nestjs-breakwater';
import { memoryJobs } from 'nestjs-breakwater/jobs';
import { OpenTelemetryModule } from 'nestjs-breakwater/opentelemetry';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import { ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { Registry } from 'prom-client';
import { afterTest, failureOf, gate, outage, refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt, Payments, startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { as, tenant } from '../../../libs/test-kit/src/tenants.js';

/** An input is its job's ticket, and begins with its key. */
const key = (input) => input[0];
const ORDERED = { key, ordered: true };

/** An app whose tool `charge` has these queue settings. A run waits until it is ended, or until all are let go. */
async function startOn(jobs, queue, { idempotent = false, ...options } = {}) {
  const gates = new Map();
  const all = gate();
  const app = await startAppOnQueue(jobs, {
    tools: { charge: { queue, idempotent } },
    behave: ({ args: [input] }) => Promise.race([gates.set(input, gate()).get(input).promise, all.promise]),
    ...options,
  });
  afterTest(() => all.open());
  const started = () => app.payments.runs.map(({ args }) => args[0]).join(' ');
  const runOf = async (input) => {
    await until(() => gates.has(input));
    const run = gates.get(input);
    gates.delete(input);
    return run;
  };
  return {
    ...app,
    started,
    runOf,
    async submit(inputs, more = {}) {
      for (const input of inputs.split(' '))
        await app.tools.submit('charge', input, { ticket: input, ...more });
    },
    async reasonOf(ticket) {
      const { state, waitingFor } = await app.tools.status(ticket);
      return waitingFor ? `${state} ${waitingFor.reason}` : state;
    },
    async finish(count) {
      all.open();
      await until(async () => app.payments.runs.length >= count);
      return started();
    },
  };
}

function busyQueue(createJobs) {
  const start = async (queue, settings = {}, options = {}) =>
    startOn(await createJobs(settings), queue, options);

  it("runs jobs and plans by priority, and submit's wins over the tool's", async () => {
    const plans = { order: (input) => ({ steps: { only: { tool: 'sync', input } } }) };
    const app = await start({ priority: 'background' }, { concurrency: 1 }, { plans });
    await app.submit('first');
    await app.runOf('first');
    await app.submit('batch');
    await app.tools.submitPlan('order', 'slow-plan', { priority: 'background' });
    await app.tools.submit('sync', 'plain');
    await app.submit('normal', { priority: 'normal' });
    await app.tools.submitPlan('order', 'plan', { priority: 'critical' });
    await app.submit('urgent', { priority: 'critical' });
    expect(await app.finish(7)).toBe('first plan urgent plain normal batch slow-plan');
  });

  it('runs one job of a key by default, and says why the others wait', async () => {
    const app = await start({ key }, { concurrency: 2 });
    await app.submit('a1 a2 b1');
    await Promise.all([app.runOf('a1'), app.runOf('b1')]);
    await app.submit('c1');
    await app.submit('d1', { delay: '1h' });
    expect(await Promise.all(['a1', 'a2', 'c1', 'd1'].map(app.reasonOf))).toEqual([
      'running',
      'waiting key',
      'queued',
      'waiting time',
    ]);
    expect([await app.resilience.countBacklog(), await app.resilience.findTickets('a2')]).toEqual([
      5,
      ['a2'],
    ]);
  });

  it('limits a tool that has no key for all tenants together, but not its direct calls', async () => {
    const app = await start({ concurrency: 2 }, {}, { tenant });
    await as('acme', () => app.submit('a b'));
    await as('globex', () => app.submit('c'));
    const [first] = await Promise.all([app.runOf('a'), app.runOf('b')]);
    expect(await as('globex', () => app.reasonOf('c'))).toBe('waiting limit');
    await Promise.all([app.tools.call('charge', 'direct'), app.runOf('direct').then((run) => run.open())]);
    first.open();
    await app.runOf('c');
    expect(app.started()).toBe('a b direct c');
  });

  it("lets a key's next job run while one waits for a retry or is a dead letter", async () => {
    const app = await start({ key }, { retry: { delay: '1h' } }, { idempotent: true });
    await app.submit('a1 a2 a3');
    (await app.runOf('a1')).fail(refused());
    (await app.runOf('a2')).fail(new BusinessException('NO', 'No'));
    await app.runOf('a3');
    await app.reach('a2');
    expect(await Promise.all(['a1', 'a2'].map(app.reasonOf))).toEqual(['waiting retry', 'dead']);
  });

  it('keeps the order through a start time, a retry and cancellations', async () => {
    const app = await start(ORDERED, { retry: { delay: 20 } }, { idempotent: true });
    await app.submit('a1', { delay: '1h' });
    await app.submit('a2 a3');
    await app.submit('a4', { delay: 50, priority: 'critical' });
    await app.submit('b1');
    await app.runOf('b1');
    expect(await Promise.all(['a1', 'a2'].map(app.reasonOf))).toEqual(['waiting time', 'waiting key']);
    await app.tools.cancel('a3');
    expect(await app.reasonOf('a3')).toBe('cancelled');
    await app.tools.cancel('a1');
    (await app.runOf('a2')).fail(refused());
    expect(await app.finish(4)).toBe('b1 a2 a2 a4');
  });

  it('ends a job that is cancelled behind a dead letter, and frees its ticket as that of any finished job', async () => {
    const app = await start(ORDERED, { keepFinishedFor: 1_000 });
    await app.submit('a1 a2 a3');
    (await app.runOf('a1')).fail(outage());
    await app.reach('a1');
    await app.tools.cancel('a2');
    expect(await app.tools.status('a2')).toEqual({ state: 'cancelled' });
    expect(await app.resilience.countWaitingJobs()).toMatchObject({ key: 0, 'dead-letter': 1 });
    await until(async () => (await app.resilience.jobState('a2')) === undefined);
    await app.submit('a2');
    await app.deadLetters.discard('a1');
    expect(await app.finish(3)).toBe('a1 a3 a2');
  });

  it('holds an ordered key while a job waits for its callback', async () => {
    const app = await start(
      ORDERED,
      {},
      { tools: { sync: { queue: ORDERED, callback: { within: '1h' } } }, behave: () => undefined },
    );
    for (const input of ['a1', 'a2']) await app.tools.submit('sync', input, { ticket: input });
    await until(async () => (await app.reasonOf('a1')) === 'waiting callback');
    expect(await app.reasonOf('a2')).toBe('waiting key');
    await app.tools.complete(app.payments.runs[0].callbackToken, 'done');
    expect(await app.finish(2)).toBe('a1 a2');
  });

  it.each([
    ['replay', 'a1 b1 a1 a2'],
    ['resolve', 'a1 b1 a2'],
    ['discard', 'a1 b1 a2'],
  ])('holds an ordered key behind a dead letter until its %s', async (action, expected) => {
    const app = await start(ORDERED);
    await app.submit('a1 a2');
    (await app.runOf('a1')).fail(outage());
    await app.reach('a1');
    await app.submit('b1');
    await app.runOf('b1');
    expect([await app.reasonOf('a2'), await app.resilience.countWaitingJobs()]).toEqual([
      'waiting dead-letter',
      { worker: 0, time: 0, key: 0, limit: 0, 'dead-letter': 1 },
    ]);
    await app.deadLetters[action]('a1');
    expect(await app.finish(expected.split(' ').length)).toBe(expected);
  });

  it('keeps any key as text, and takes a number for its digits', async () => {
    const keys = [
      "'); drop table jobs; --",
      '\0',
      '{a}:*',
      '__proto__',
      '\uD800',
      '\uD801',
      'x'.repeat(2_048),
      7,
      '7',
    ];
    const app = await start({ key: (input) => keys[input] });
    await app.submit('0 1 2 3 4 5 6 7 8');
    await until(() => app.payments.runs.length === 8);
    expect(await app.reasonOf('8')).toBe('waiting key');
  });

  it.each([
    [() => '', 'returned empty text'],
    [() => 'x'.repeat(2_049), 'returned 2049 characters'],
    [() => undefined, 'returned undefined'],
    [() => Number.NaN, 'returned NaN'],
    [() => ({}), 'returned a value of type object'],
    [() => Promise.reject(new Error('late')), 'returned a promise'],
    [(input) => input.missing.id, 'threw: Cannot read properties of undefined'],
  ])('stores nothing for the key function %s', async (badKey, problem) => {
    const app = await start({ key: badKey });
    expect((await failureOf(app.submit('a'))).message).toContain(
      `charge cannot be queued: its key function ${problem}`,
    );
    expect(await app.resilience.countBacklog()).toBe(0);
  });
}

describe('in memory, a busy queue', () => {
  busyQueue(memoryJobs);
});
describeOnEachQueue('a busy queue', () =>
  busyQueue(async (settings) => jobsAt((await startQueue()).url, settings)),
);

it.each([
  [{ ordered: true }, 'ordered needs a key'],
  [{ ...ORDERED, concurrency: 2 }, 'leave out concurrency'],
  [{ concurrency: 0 }, 'concurrency is 0'],
  [{ key: 'orderId' }, 'key is "orderId"'],
  [{ priority: 'high' }, 'use "critical", "normal" or "background"'],
])('refuses to start with the queue settings %j', async (queue, problem) => {
  expect((await failureOf(startOn(memoryJobs(), queue))).message).toContain(problem);
});

describeWithRedis("a key whose jobs are changed with BullMQ's own tools", () => {
  it('goes on after its running or parked job is removed, and lets no promoted job pass its limit', async () => {
    const redis = await startRedis();
    const app = await startOn(jobsAt(redis.url, { lockDuration: '1s' }), ORDERED);
    const queue = new Queue('breakwater', { connection: connect(redis), prefix: '{test}' });
    afterTest(() => queue.close());
    const bullJob = (ticket) => queue.getJob(`t-${Buffer.from(ticket).toString('base64url')}`);
    await app.submit('a1 a2 a3');
    (await app.runOf('a1')).fail(outage());
    await app.reach('a1');
    await expect((await bullJob('a3')).promote()).rejects.toThrow('not in the delayed state');
    for (const ticket of ['a2', 'a1']) await (await bullJob(ticket)).remove();
    expect(await app.finish(2)).toBe('a1 a3');
    await app.reach('a3');
    expect(await connect(redis).keys('*groups*')).toEqual([]);
  });
});

describe('the gauge of waiting jobs', () => {
  class OnDemandReader extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  }

  async function start(jobs) {
    const [registry, reader] = [new Registry(), new OnDemandReader()];
    const { app } = await startContext({
      resilience: { jobs },
      imports: [
        ToolsModule.register({ tools: { charge: { queue: { key } }, sync: { queue: { concurrency: 1 } } } }),
        PrometheusMetricsModule.register({ registry }),
        OpenTelemetryModule.register({ meterProvider: new MeterProvider({ readers: [reader] }) }),
      ],
      providers: [Payments],
    });
    return { tools: app.get(ToolExecutor), registry, reader };
  }

  it('has a series per reason in both exporters, and none per key', async () => {
    const { tools, registry, reader } = await start(memoryJobs({ worker: false }));
    for (const input of ['a1', 'a2', 'a3', 'a4']) await tools.submit('charge', input);
    for (const delay of [0, 0, '1h']) await tools.submit('sync', 'input', { delay });
    const expected = Object.entries({ worker: 2, key: 3, limit: 1, 'dead-letter': 0, time: 1 });
    expect((await registry.metrics()).match(/^breakwater_jobs_waiting.*/gm)).toEqual(
      expected.map(([reason, count]) => `breakwater_jobs_waiting{reason="${reason}"} ${count}`),
    );
    const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    const { dataPoints } = metrics.find(({ descriptor }) => descriptor.name === 'breakwater.jobs_waiting');
    expect(dataPoints.map(({ attributes, value }) => [attributes, value])).toEqual(
      expected.map(([reason, count]) => [{ reason }, count]),
    );
  });

  describeWithRedis('while the queue is down', () => {
    it('is left out, and the scrape goes on', async () => {
      const redis = await startRedis();
      const { registry } = await start(jobsAt(redis.url, { worker: false }));
      expect(await registry.metrics()).toContain('breakwater_jobs_waiting{reason="key"} 0');
      await redis.stop();
      expect(await registry.metrics()).not.toContain('breakwater_jobs_waiting{');
    });
  });
});
