import { expect, it, jest } from '@jest/globals';
import { createPolicy, currentCall } from 'nestjs-breakwater';
import { afterTest, gate, hang, quiet, refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { jobIdOf } from '../../bullmq/src/bull-job.js';

const start = async (options) => startJobsApp((await startRedis()).url, options);

describeWithRedis('a refusal by our own policy is no try', () => {
  const rateLimit = { limit: 10, per: 200 };

  it.each([
    ["the tool's rate limit", () => ({ tools: { limited: { rateLimit } } })],
    ["the tool's bulkhead", () => ({ tools: { limited: { bulkhead: { maxConcurrent: 1 } } } })],
    ['the rate limit of a nested call', () => ({ policy: createPolicy({ rateLimit, logger: quiet }) })],
  ])('so 60 jobs with maxTries: 3 all get through %s', async (_, setUp) => {
    const [{ policy, ...options }, sent] = [setUp(), []];
    const { tools, reach, deadLetters } = await start({
      ...options,
      async behave({ args: [number] }) {
        const send = () => new Promise((resolve) => setTimeout(() => resolve(sent.push(number)), 5));
        await (policy ? policy.execute(send) : send());
      },
    });
    const numbers = Array.from({ length: 60 }, (_item, number) => number);
    for (const { ticket } of await Promise.all(numbers.map((number) => tools.submit('limited', number))))
      await reach(ticket);
    expect([await deadLetters.count(), sent.toSorted((a, b) => a - b)]).toEqual([0, numbers]);
  });

  it('so a job has all its tries after an open circuit, and waits longer the longer it is refused', async () => {
    const { tools, reach, resilience, payments } = await start({
      tools: { charge: { queue: { maxTries: 2 } } },
      behave: () => Promise.reject(refused()),
    });
    let refusals = 0;
    resilience.events$.subscribe(({ type }) => type === 'rejected' && refusals++);
    resilience.breaker('charge').forceOpen();
    const { ticket } = await tools.submit('charge');
    await until(() => refusals > 3);
    shiftClock(600_000);
    await until(async () => Date.parse((await tools.status(ticket)).waitingFor?.until) > Date.now() + 60_000);
    resilience.breaker('charge').reset();
    shiftClock(600_000);
    // A worker that sleeps until the next job is due looks again when another comes.
    await tools.submit('undo');
    await reach(ticket);
    expect(payments.runs.filter(({ tool }) => tool === 'charge')).toHaveLength(2);
  });
});

describeWithRedis('the time limit of a queued call', () => {
  /** A test fires the call's timer by hand, since a fake clock would also fire those of Redis's clients. */
  function recordTimers() {
    const spy = jest.spyOn(globalThis, 'setTimeout');
    afterTest(() => spy.mockRestore());
    return spy;
  }

  it.each([
    ['15 minutes by default', undefined, 900_000],
    ["the tool's own, if it has one", { sync: { timeout: '40s' } }, 40_000],
  ])('is %s', async (_, settings, limitMs) => {
    const { tools, reach, payments } = await start({ tools: settings });
    const [timers, held] = [recordTimers(), gate()];
    let signal;
    payments.behave = () => (signal = currentCall().signal) && held.promise;
    const { ticket } = await tools.submit('sync');
    await until(() => signal);
    const [expire] = timers.mock.calls.find(([, ms]) => ms === limitMs);
    expect(signal.aborted).toBe(false);
    expire();
    expect(signal.reason.message).toContain(`did not finish within ${limitMs} ms`);
    held.open();
    await reach(ticket);
  });
});

describeWithRedis('a call that was given up and runs on', () => {
  async function startSlow(submit, options) {
    const redis = await startRedis();
    const [held, admin] = [gate(), connect(redis)];
    const app = await startJobsApp(redis.url, options);
    app.payments.behave = () => (app.payments.runs.length === 1 ? held.promise : 'done');
    await submit(app.tools);
    /** Waits until a worker has taken the job several times more. */
    const afterSomeRuns = async () => {
      const runs = async () => Number(await admin.hget(`{test}:breakwater:${jobIdOf('a')}`, 'ats'));
      const before = await runs();
      await until(async () => (await runs()) > before + 3);
    };
    return { ...app, held, afterSomeRuns, trail: () => app.payments.runs.map(({ tool }) => tool) };
  }

  it('holds back its next try', async () => {
    const { reach, held, afterSomeRuns, trail } = await startSlow(
      (tools) => tools.submit('sync', 1, { ticket: 'a' }),
      {
        tools: { sync: { timeout: 50 } },
      },
    );
    await afterSomeRuns();
    expect(trail()).toEqual(['sync']);
    held.open();
    expect([(await reach('a')).state, trail()]).toEqual(['succeeded', ['sync', 'sync']]);
  });

  it('may yet do its work, so a replay before its end is a dead letter again', async () => {
    const { reach, held, trail, deadLetters } = await startSlow(
      (tools) => tools.submit('charge', 1, { ticket: 'a' }),
      { tools: { charge: { timeout: 50 } } },
    );
    await reach('a', ['dead']);
    await deadLetters.replay('a');
    await reach('a');
    expect([await deadLetters.get('a'), trail()]).toMatchObject([
      { reason: 'in-doubt', error: { message: expect.stringContaining('has not ended') } },
      ['charge'],
    ]);
    held.fail(refused());
    await deadLetters.replay('a');
    expect([(await reach('a')).state, trail()]).toEqual(['succeeded', ['charge', 'charge']]);
  });

  it('holds back its compensation', async () => {
    const { reach, held, afterSomeRuns, trail, tools } = await startSlow(
      (executor) => executor.submitPlan('order', 1, { ticket: 'a' }),
      { plans: { order: () => ({ steps: { pay: { tool: 'sync', compensate: 'undo' } } }) } },
    );
    await until(() => trail().length > 0);
    await tools.cancel('a');
    await afterSomeRuns();
    expect(trail()).toEqual(['sync']);
    held.open();
    expect([(await reach('a')).state, trail()]).toEqual(['cancelled', ['sync', 'undo']]);
  });

  it('makes its job a dead letter if it has not ended after retry.for', async () => {
    const { tools, reach, payments, deadLetters } = await start({
      tools: { sync: { timeout: 50 } },
      behave: hang,
    });
    const { ticket } = await tools.submit('sync');
    await reach(ticket, ['waiting']);
    shiftClock(86_400_000);
    await reach(ticket);
    expect([await deadLetters.get(ticket), payments.runs.length]).toMatchObject([
      { reason: 'out-of-time', mayHaveHappened: true },
      1,
    ]);
  });
});
