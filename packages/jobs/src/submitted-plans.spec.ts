import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { beforeEach, expect, it, jest } from '@jest/globals';
import { BusinessException } from 'nestjs-breakwater';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import {
  afterTest,
  AMPLE_MS,
  gate,
  outage,
  refused,
  sleep,
  startServer,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { startProcess } from '../../../libs/test-kit/src/processes.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';

const plans = {
  order: (sku) => ({
    steps: {
      stock: { tool: 'sync', input: () => ({ sku, reservation: randomUUID() }), compensate: 'undo' },
      pay: { tool: 'charge', needs: ['stock'], input: ({ stock }) => stock },
    },
  }),
  fork: (sideTool) => ({ steps: { side: { tool: sideTool, compensate: 'undo' }, pay: { tool: 'charge' } } }),
};
const declined = () => new BusinessException('DECLINED', 'No');

describeOnEachQueue('a submitted plan', () => {
  let queue;
  beforeEach(async () => {
    queue = await startQueue();
  });

  /** `failures` lists, by tool, what its first runs throw. */
  async function submit(plan, input, failures) {
    const app = await startJobsApp(queue.url, { plans });
    app.payments.behave = ({ tool }) =>
      failures[tool]?.length ? Promise.reject(failures[tool].shift()()) : `${tool} done`;
    const { ticket } = await app.tools.submitPlan(plan, input);
    return { ...app, ticket, trail: () => app.payments.runs.map(({ tool }) => tool).join(' ') };
  }

  it('waits at a step whose dependency is down, and does not rerun the finished ones', async () => {
    const { reach, ticket, trail, payments } = await submit('order', 'kettle', {
      charge: [refused, refused],
    });
    expect(await reach(ticket)).toMatchObject({
      state: 'succeeded',
      result: { status: 'succeeded', steps: { pay: { result: 'charge done' } } },
    });
    expect([trail(), payments.runs.at(-1).args]).toEqual(['sync charge charge charge', ['sync done']]);
    expect(new Set(payments.runs.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
  });

  it('that fails is undone with the input that the step really had, and is no dead letter', async () => {
    const { reach, ticket, trail, payments, alerts } = await submit('order', 'kettle', {
      charge: [refused, declined],
      undo: [refused],
    });
    const steps = {
      stock: { status: 'compensated' },
      pay: { status: 'failed', error: { code: 'DECLINED', message: 'No' } },
    };
    expect(await reach(ticket)).toMatchObject({ state: 'succeeded', result: { status: 'failed', steps } });
    expect([trail(), alerts]).toEqual(['sync charge charge undo undo', []]);
    expect(payments.runs.at(-1).args).toEqual([{ input: payments.runs[0].args[0], result: 'sync done' }]);
  });

  it('that is unresolved undoes nothing, and a replay runs only the step in doubt', async () => {
    const { reach, ticket, trail, deadLetters, alerts } = await submit('order', 'kettle', {
      charge: [outage],
    });
    expect(await reach(ticket)).toMatchObject({ state: 'dead', result: { status: 'unresolved' } });
    expect([trail(), alerts.length]).toEqual(['sync charge', 1]);
    await deadLetters.replay(ticket);
    expect([(await reach(ticket)).result.status, trail()]).toEqual(['succeeded', 'sync charge charge']);
  });

  it('that could not be undone is a dead letter, and a replay runs only the undoing', async () => {
    const { reach, ticket, trail, deadLetters } = await submit('order', 'kettle', {
      charge: [declined],
      undo: [outage],
    });
    expect(await reach(ticket)).toMatchObject({
      state: 'dead',
      result: { steps: { stock: { status: 'compensation-failed' } } },
    });
    await deadLetters.replay(ticket);
    expect([(await reach(ticket)).result.status, trail()]).toEqual(['failed', 'sync charge undo undo']);
  });

  it('that fails gives up on a waiting step, and undoes it if it may have happened', async () => {
    const { reach, ticket, trail } = await submit('fork', 'sync', { sync: [outage], charge: [declined] });
    expect([(await reach(ticket)).result.steps.side.status, trail()]).toEqual([
      'compensated',
      'sync charge undo',
    ]);
  });

  it("that fails waits for a running step's callback before it undoes", async () => {
    const { reach, ticket, trail, tools, payments } = await submit('fork', 'render', { charge: [declined] });
    await reach(ticket, ['waiting']);
    expect(trail()).toBe('render charge');
    await tools.complete(payments.runs[0].callbackToken, 'film');
    expect([(await reach(ticket)).result.steps.side, trail()]).toEqual([
      { status: 'compensated', result: 'film' },
      'render charge undo',
    ]);
  });

  it('leaves no step in doubt when its store goes away, for longer than a claim, as a step ends', async () => {
    const [proxy, held] = [await CuttingProxy.start(queue.port), gate()];
    afterTest(() => proxy.stop());
    const { tools, payments, reach } = await startJobsApp(
      queue.url.replace(`:${queue.port}`, `:${proxy.port}`),
      {
        plans,
        lockDuration: AMPLE_MS / 2,
        concurrency: 1,
        behave: () => held.promise,
      },
    );
    const { ticket } = await tools.submitPlan('order', 'kettle');
    await until(() => payments.runs.length > 0);
    proxy.cutEvery('before', /./s);
    held.open('reserved');
    await sleep(AMPLE_MS / 2 + 100);
    proxy.forgetCuts();
    await until(() => tools.status(ticket).catch(() => false));
    expect([(await reach(ticket)).result.status, payments.runs.map(({ tool }) => tool)]).toEqual([
      'succeeded',
      ['sync', 'charge'],
    ]);
  });

  it('leaves no step in doubt whose lease runs out while its beginning is written', async () => {
    const [realNow, clock] = [performance.now.bind(performance), jest.spyOn(performance, 'now')];
    afterTest(() => clock.mockRestore());
    const stall = () => clock.mockImplementation(() => realNow() + 60_000);
    const { tools, payments, reach } = await startJobsApp(queue.url, {
      plans,
      behave() {
        if (payments.runs.length === 1) setImmediate(stall);
      },
    });
    const { ticket } = await tools.submitPlan('order', 'kettle');
    expect([(await reach(ticket)).result.status, payments.runs.map(({ tool }) => tool)]).toEqual([
      'succeeded',
      ['sync', 'charge'],
    ]);
  });

  it.each([
    ['repeatable', 'succeeded', ['/first', '/second', '/second', '/first/third']],
    ['write', 'unresolved', ['/first', '/second']],
  ])(
    'whose worker is killed in a %s step ends %s, without rerunning finished steps',
    async (tool, status, paths) => {
      const dependency = (await startServer()).next('healthy', 'hang');
      const doomed = startProcess('plan-worker', queue.url, dependency.url);
      await once(doomed, 'message');
      doomed.send(tool);
      await until(() => dependency.calls === 2);
      doomed.kill('SIGKILL');

      startProcess('plan-worker', queue.url, dependency.url);
      const { reach } = await startJobsApp(queue.url, { worker: false });
      expect((await reach('order-1')).result.status).toBe(status);
      expect(dependency.requests.map(({ url }) => url)).toEqual(paths);
    },
  );
});
