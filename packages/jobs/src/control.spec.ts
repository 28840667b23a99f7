import { expect, it } from '@jest/globals';
import { gate, hang, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { RequestScope } from '../../core/src/context/request-scope.js';
import { runInScope } from '../../core/src/context/scope.js';
import { currentCall } from '../../core/src/index.js';

const plans = {
  order: () => ({
    steps: {
      stock: { tool: 'sync', compensate: 'undo' },
      pay: { tool: 'sync', input: 'pay', needs: ['stock'] },
    },
  }),
  chain: (length) => ({
    steps: Object.fromEntries(
      Array.from({ length }, (_, step) => [step, { tool: 'render', needs: step ? [String(step - 1)] : [] }]),
    ),
  }),
  wide: () => ({
    steps: Object.fromEntries(Array.from({ length: 1_000 }, (_, step) => [step, { tool: 'charge' }])),
  }),
};

const start = async (options) => startJobsApp((await startQueue()).url, { plans, ...options });

describeOnEachQueue('cancel', () => {
  it('ends a queued job at once, which then never runs', async () => {
    const { url } = await startQueue();
    const { tools } = await startJobsApp(url, { worker: false });
    await tools.submit('charge', 1, { ticket: 'a' });
    expect([await tools.cancel('a'), await tools.status('a')]).toEqual([true, { state: 'cancelled' }]);
    const { payments } = await startJobsApp(url);
    await until(async () => !(await tools.cancel('a')));
    expect([await tools.status('a'), payments.runs]).toEqual([{ state: 'cancelled' }, []]);
    await expect(tools.cancel('b')).rejects.toMatchObject({ code: 'UNKNOWN_TICKET' });
  });

  it.each([
    ['sync', 'cancelled'],
    ['charge', 'dead'],
  ])('aborts a running %s, which ends as %s', async (tool, state) => {
    const { tools, payments, reach } = await start();
    let signal;
    payments.behave = () => (signal = currentCall().signal) && hang();
    const { ticket } = await tools.submit(tool);
    await until(() => signal);
    await tools.cancel(ticket);
    expect([(await reach(ticket)).state, signal.aborted]).toEqual([state, true]);
  });

  it('undoes a plan, whose status told its steps and its wait', async () => {
    const { tools, payments, reach } = await start({ retry: { delay: '1m' } });
    payments.behave = ({ args }) =>
      args[0] === 'pay' ? Promise.reject(refused()) : currentCall().progress({ percent: 50 });
    const { ticket } = await tools.submitPlan('order');
    expect(await reach(ticket, ['waiting'])).toMatchObject({
      progress: { percent: 50 },
      steps: { stock: 'succeeded', pay: 'waiting' },
      waitingFor: { reason: 'retry', step: 'pay', error: { code: 'SERVICE_UNAVAILABLE' } },
    });
    await tools.cancel(ticket);
    expect(await reach(ticket)).toMatchObject({
      state: 'cancelled',
      result: { steps: { stock: { status: 'compensated' } } },
    });
  });

  it('shows in the status of a plan that still waits for a callback', async () => {
    const { tools, payments, reach } = await start();
    const { ticket } = await tools.submitPlan('chain', 2);
    expect((await reach(ticket, ['waiting'])).isCancelling).toBeUndefined();
    await tools.cancel(ticket);
    expect(await reach(ticket, ['waiting'])).toMatchObject({
      isCancelling: true,
      waitingFor: { reason: 'callback' },
    });
    await tools.complete(payments.runs[0].callbackToken);
    expect([await reach(ticket), payments.runs.length]).toEqual([
      { state: 'cancelled', result: expect.anything() },
      1,
    ]);
  });

  it("has one outcome in a race with a job's start or end", async () => {
    const { tools, payments, reach } = await start();
    const outcomes = new Set();
    for (let round = 0; round < 60; round++) {
      const runsBefore = payments.runs.length;
      const { ticket } = await (round % 2 ? tools.submit('charge') : tools.submitPlan('order'));
      if (round % 10 > 1) await sleep(round % 10 > 7 ? 100 : round % 10);
      const isInTime = await tools.cancel(ticket);
      const { state } = await reach(ticket);
      const ran = payments.runs
        .slice(runsBefore)
        .map(({ tool }) => tool)
        .join();
      outcomes.add(`${isInTime} ${state} ${ran}`);
    }
    const allowed = [
      'true cancelled ',
      'true succeeded charge',
      'false succeeded charge',
      'true cancelled sync,undo',
      'true cancelled sync,sync,undo',
      'false succeeded sync,sync',
    ];
    expect([...outcomes].filter((outcome) => !allowed.includes(outcome))).toEqual([]);
    expect(outcomes.size).toBeGreaterThan(2);
  });

  it('has one outcome in a race with a callback', async () => {
    const { tools, payments, reach } = await start();
    const outcomes = new Set();
    for (let round = 0; round < 20; round++) {
      const { ticket } = await tools.submit('render');
      await reach(ticket, ['waiting']);
      const after = (ms) => sleep(Math.max(0, ms * 2));
      const told = await Promise.all([
        after(round - 10).then(() => tools.cancel(ticket)),
        after(10 - round).then(() => tools.complete(payments.runs.at(-1).callbackToken)),
      ]);
      outcomes.add([...told, (await reach(ticket)).state].join());
    }
    expect([...outcomes].toSorted()).toEqual(['false,true,succeeded', 'true,false,cancelled']);
  });
});

describeOnEachQueue('an unknown option', () => {
  it('is refused by name, and nothing is stored or run', async () => {
    const { tools, payments } = await start();
    for (const [place, call] of Object.entries({
      submit: (options) => tools.submit('charge', 1, { ticket: 'a', ...options }),
      submitPlan: (options) => tools.submitPlan('order', 1, { ticket: 'a', ...options }),
      call: (options) => tools.call('charge', 1, options),
      run: (options) => tools.run(plans.order(), options),
    }))
      await expect(call({ dealy: '1h' })).rejects.toThrow(`ToolExecutor.${place}: dealy is not an option`);
    await expect(tools.submit('charge', 1, { tickett: 'a' })).rejects.toThrow('use ticket');
    for (const options of ['a', null])
      await expect(tools.submit('charge', 1, options)).rejects.toThrow('use an object of options');
    await expect(tools.status('a')).rejects.toMatchObject({ code: 'UNKNOWN_TICKET' });
    expect(payments.runs).toEqual([]);
  });
});

describeOnEachQueue('bounds', () => {
  it('maxTries counts tries, and its dead letter is found by ticket or request id', async () => {
    const { tools, payments, reach, deadLetters } = await start();
    payments.behave = () => Promise.reject(refused());
    for (const id of ['r-1', 'r-2'])
      await reach(
        (await runInScope(new RequestScope(id), () => tools.submit('limited', 1, { ticket: id }))).ticket,
      );
    expect(payments.runs).toHaveLength(2 * 3 * 2);
    const letter = await deadLetters.get('r-1');
    expect(letter).toMatchObject({ reason: 'max-tries', mayHaveHappened: false });
    expect([await deadLetters.list({ requestId: 'r-1' }), await deadLetters.get('none')]).toEqual([
      [letter],
      undefined,
    ]);
  });

  it('a plan of 1,000 steps runs 50 at once', async () => {
    const { tools, payments, reach } = await start();
    const held = gate();
    payments.behave = () => held.promise;
    const { ticket } = await tools.submitPlan('wide');
    await until(() => payments.runs.length >= 50);
    expect(Object.keys((await tools.status(ticket)).steps)).toHaveLength(50);
    held.open();
    expect([(await reach(ticket)).result.status, payments.runs.length]).toEqual(['succeeded', 1_000]);
  });
});

describeWithRedis('a long plan', () => {
  it('four times the callback steps read about four times the bytes', async () => {
    const redis = await startRedis();
    const [{ tools, payments }, admin] = [await startJobsApp(redis.url, { plans }), connect(redis)];
    const bytesSent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await admin.info('stats'))[1]);
    async function bytesFor(length) {
      const [before, done] = [await bytesSent(), gate()];
      let left = length;
      payments.behave = ({ callbackToken }) =>
        void setTimeout(() => tools.complete(callbackToken).then(() => --left || done.open()), 10);
      await tools.submitPlan('chain', length);
      await done.promise;
      return (await bytesSent()) - before;
    }
    expect((await bytesFor(100)) / (await bytesFor(25))).toBeLessThan(6);
  });
});
