import { beforeEach, expect, it } from '@jest/globals';
import { BusinessException } from 'nestjs-breakwater';
import { outage, refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { jobIdOf } from '../../bullmq/src/bull-job.js';

const MINUTE_MS = 60_000;
const pay = { tool: 'charge', compensate: 'undo' };
const ship = { tool: 'limited', needs: ['wait'] };
const wait = { tool: 'sync', needs: ['pay'] };
const ORIGINAL = { pay, wait, ship };
const AWAITS_CALLBACK = { sync: { callback: { within: '30d' } } };
const CHANGES = [
  ['renames a step', () => ({ payment: pay, wait: { ...wait, needs: ['payment'] }, ship })],
  ['removes a step', () => ({ wait: { tool: 'sync' }, ship })],
  ["removes a step's compensation", () => ({ pay: { tool: 'charge' }, wait, ship })],
  ['gives a step another tool', () => ({ pay: { tool: 'sync' }, wait, ship })],
];

describeWithRedis('a deploy', () => {
  let redis, web, trail, failures;
  beforeEach(async () => {
    [redis, trail, failures] = [await startRedis(), [], {}];
    web = await deploy(() => ORIGINAL, { worker: false });
  });

  function deploy(makeSteps, options) {
    return startJobsApp(redis.url, {
      plans: makeSteps && { order: () => ({ steps: makeSteps() }) },
      retry: { delay: 20, maxDelay: 100 },
      behave({ tool }) {
        if (failures[tool]) throw failures[tool]();
        trail.push(tool);
      },
      ...options,
    });
  }

  /** Runs the plan until it waits at this step, and stops that worker. */
  async function runUntilWaiting(steps, step, options) {
    const worker = await deploy(() => steps, options);
    await web.tools.submitPlan('order', undefined, { ticket: 'a' });
    await until(async () => {
      const { waitingFor, steps: states } = await web.tools.status('a');
      return waitingFor?.step !== undefined && ['waiting', 'compensating'].includes(states[step]);
    });
    await worker.close();
    failures = {};
    return worker;
  }

  const leftForAnother = () =>
    until(async () => (await web.tools.status('a')).waitingFor?.reason === 'worker');

  it.each(CHANGES)('that %s leaves the plan for a worker with the old code', async (_, changed) => {
    failures.sync = refused;
    await runUntilWaiting(ORIGINAL, 'wait');
    const updated = await deploy(changed);
    await leftForAnother();
    expect(updated.logs.warnings).toEqual([
      expect.stringContaining('The plan "order" has changed: step "pay"'),
    ]);
    await deploy(() => ORIGINAL);
    expect([(await web.reach('a')).result.status, trail, updated.payments.runs]).toEqual([
      'succeeded',
      ['charge', 'sync', 'limited'],
      [],
    ]);
  });

  it.each([
    ...CHANGES.map((change) => [...change, 'plan-changed', 15]),
    ['cannot read the input', () => undefined.sku, 'plan-changed', 15],
    ['removes the plan', undefined, 'not-runnable', 24 * 60],
  ])(
    'that %s makes a dead letter, which takes a callback and is replayed whole',
    async (_, changed, reason, minutes) => {
      const old = await runUntilWaiting(ORIGINAL, 'wait', { tools: AWAITS_CALLBACK });
      const updated = await deploy(changed);
      await leftForAnother();
      const leftAt = Date.now();
      shiftClock((minutes - 1) * MINUTE_MS);
      const admin = connect(redis);
      const lastTakenAt = () => admin.hget(`{test}:breakwater:${jobIdOf('a')}`, 'processedOn');
      await until(async () => Number(await lastTakenAt()) > leftAt + MINUTE_MS);
      await leftForAnother();
      shiftClock(MINUTE_MS);

      await web.reach('a', ['dead']);
      expect([await web.deadLetters.get('a'), updated.alerts.length]).toMatchObject([
        {
          reason,
          mayHaveHappened: true,
          result: { steps: { pay: { status: 'succeeded' }, wait: { status: 'unknown' } } },
        },
        1,
      ]);
      expect(await web.tools.complete(old.payments.runs.at(-1).callbackToken)).toBe(true);
      await updated.close();
      await deploy(() => ORIGINAL, { tools: AWAITS_CALLBACK });
      await web.deadLetters.replay('a');
      expect([(await web.reach('a')).result.status, trail]).toEqual([
        'succeeded',
        ['charge', 'sync', 'limited'],
      ]);
    },
  );

  it('counts the 15 minutes anew once a worker could run the plan', async () => {
    const [, renamed] = CHANGES[0];
    const steps = { pay, wait: { tool: 'sync', needs: ['pay'] } };
    for (let round = 0; round < 2; round++) {
      failures.sync = refused;
      await runUntilWaiting(steps, 'wait');
      const updated = await deploy(renamed);
      await leftForAnother();
      await updated.close();
      shiftClock(20 * MINUTE_MS);
    }
    await deploy(() => steps);
    expect([(await web.reach('a')).state, trail]).toEqual(['succeeded', ['charge', 'sync']]);
  });

  it('that adds a step runs it before what now needs it, and an old worker then leaves the plan', async () => {
    const added = { check: { tool: 'undo' }, pay: { ...pay, needs: ['check'] }, wait, ship };
    failures.sync = refused;
    await runUntilWaiting(ORIGINAL, 'wait');
    failures.undo = refused;
    await runUntilWaiting(added, 'check');
    expect(trail).toEqual(['charge']);
    await deploy(() => ORIGINAL);
    await leftForAnother();
    await deploy(() => added);
    expect([(await web.reach('a')).state, trail]).toEqual([
      'succeeded',
      ['charge', 'undo', 'sync', 'limited'],
    ]);
  });

  it.each([
    ['removes', undefined],
    ['replaces', 'limited'],
  ])('that %s a compensation which has begun leaves the plan for another worker', async (_, compensate) => {
    failures = { sync: () => new BusinessException('NO', 'No'), undo: refused };
    await runUntilWaiting(ORIGINAL, 'pay');
    await deploy(() => ({ ...ORIGINAL, pay: { ...pay, compensate } }));
    await leftForAnother();
    expect(trail).toEqual(['charge']);
  });

  it('that replaces a compensation which has not begun undoes the step with the new one', async () => {
    failures.sync = refused;
    await runUntilWaiting(ORIGINAL, 'wait');
    await web.tools.cancel('a');
    await deploy(() => ({ ...ORIGINAL, pay: { ...pay, compensate: 'limited' } }));
    expect([(await web.reach('a')).state, trail]).toEqual(['cancelled', ['charge', 'limited']]);
  });

  it('that makes the failed step optional does not resume a plan that is being undone', async () => {
    failures = { sync: () => new BusinessException('NO', 'No'), undo: refused };
    await runUntilWaiting(ORIGINAL, 'pay');
    await deploy(() => ({ ...ORIGINAL, wait: { ...wait, optional: true } }));
    expect([(await web.reach('a')).result.status, trail]).toEqual(['failed', ['charge', 'undo']]);
  });

  it('that says a tool is no longer idempotent does not repeat a try in doubt', async () => {
    failures.charge = outage;
    await runUntilWaiting(ORIGINAL, 'pay', { tools: { charge: { idempotent: true } } });
    await deploy(() => ORIGINAL);
    await web.reach('a');
    expect([await web.deadLetters.get('a'), trail]).toMatchObject([{ reason: 'in-doubt', step: 'pay' }, []]);
  });

  it('that gives a waiting tool a callback gives it a token', async () => {
    failures.sync = refused;
    await runUntilWaiting(ORIGINAL, 'wait');
    const { payments } = await deploy(() => ORIGINAL, { tools: AWAITS_CALLBACK });
    await until(() => payments.runs.length > 0);
    expect(await web.tools.complete(payments.runs[0].callbackToken)).toBe(true);
    expect((await web.reach('a')).result.status).toBe('succeeded');
  });
});
