import { expect, it } from '@jest/globals';
import { BusinessException, currentCall } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { outage, refused, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';

const declined = () => new BusinessException('DECLINED', 'No');

/** `failures` lists, by a step's input, what its first runs throw. */
async function submit(steps, failures, options) {
  const named = Object.entries(steps).map(([name, step]) => [name, { ...step, input: name }]);
  const app = await startJobsApp((await startQueue()).url, {
    plans: { order: () => ({ steps: Object.fromEntries(named) }) },
    async behave({ args: [input] }) {
      const failure = failures[input.input ? `undo ${input.input}` : input]?.shift();
      if (failure) throw await failure();
    },
    ...options,
  });
  await app.tools.submitPlan('order', undefined, { ticket: 'a' });
  const trail = () =>
    app.payments.runs.map(({ args: [input] }) => (input.input ? `undo ${input.input}` : input));
  return { ...app, trail };
}

describeOnEachQueue('a try that may have happened', () => {
  const post = (bank) => () => createFetch()(bank.url, { method: 'POST' });

  it.each([
    ['a 401', async () => Array(2).fill(post((await startServer()).next('reset', 401)))],
    ["the app's own refusal", () => [outage, declined]],
  ])('is compensated when the next try gets %s', async (_, failures) => {
    const { reach, trail, alerts } = await submit(
      { pay: { tool: 'sync', compensate: 'undo' } },
      { pay: await failures() },
    );
    expect((await reach('a')).result.steps.pay).toMatchObject({
      status: 'compensated',
      mayHaveHappened: true,
    });
    expect([trail(), alerts.length]).toEqual([['pay', 'pay', 'undo pay'], 1]);
  });

  it.each([
    [outage, ['pay', 'pay', 'undo pay']],
    [refused, ['pay', 'pay']],
  ])('is told apart from one that did not, within the attempts of one try (%#)', async (first, expected) => {
    const { reach, trail } = await submit(
      { pay: { tool: 'limited', compensate: 'undo' } },
      { pay: [first, declined] },
    );
    await reach('a');
    expect(trail()).toEqual(expected);
  });

  it('is in the dead letter of a call whose next try gets a 401', async () => {
    const behave = post((await startServer()).next('reset', 401));
    const { tools, reach, deadLetters } = await startJobsApp((await startQueue()).url, { behave });
    await reach((await tools.submit('sync')).ticket);
    expect(await deadLetters.list()).toMatchObject([
      { mayHaveHappened: true, error: { delivery: 'unknown' } },
    ]);
  });

  it.each([
    [
      'a required step with no compensation',
      { pay: { tool: 'sync', needs: ['stock'] } },
      { pay: [outage, declined] },
    ],
    [
      'an optional step that is not idempotent',
      {
        pay: { tool: 'charge', optional: true, compensate: 'undo', needs: ['stock'] },
        ship: { tool: 'sync', needs: ['pay'] },
      },
      { pay: [outage], ship: [declined] },
    ],
  ])('makes a failed plan a dead letter until a person replays it: %s', async (_, steps, failures) => {
    const { reach, trail, deadLetters, alerts } = await submit(
      { stock: { tool: 'sync', compensate: 'undo' }, ...steps },
      failures,
    );
    await reach('a', ['dead']);
    expect(await deadLetters.get('a')).toMatchObject({
      step: 'pay',
      reason: 'in-doubt',
      mayHaveHappened: true,
    });
    const before = trail();
    expect([before.at(-1), alerts.length > 0]).toEqual(['undo stock', true]);
    await deadLetters.replay('a');
    expect([await reach('a'), trail()]).toMatchObject([
      { state: 'succeeded', result: { status: 'failed' } },
      before,
    ]);
  });

  it('makes a cancelled plan a dead letter, if the step has no compensation', async () => {
    const { reach, trail, deadLetters, tools } = await submit(
      { stock: { tool: 'sync', compensate: 'undo' }, pay: { tool: 'sync', needs: ['stock'] } },
      { pay: [outage] },
      { retry: { delay: '1m' } },
    );
    await reach('a', ['waiting']);
    await tools.cancel('a');
    await reach('a');
    expect(await deadLetters.get('a')).toMatchObject({ step: 'pay', mayHaveHappened: true });
    await deadLetters.replay('a');
    expect([(await reach('a')).state, trail()]).toEqual(['cancelled', ['stock', 'pay', 'undo stock']]);
  });

  it.each([
    ['its dependency fails', outage, () => undefined],
    [
      'it is cut off',
      () => new Promise((resolve) => currentCall().signal.addEventListener('abort', () => resolve(outage()))),
      (tools) => tools.cancel('a'),
    ],
  ])('is reported if it is optional and %s', async (_, failure, interrupt) => {
    const { tools, reach, trail, alerts } = await submit(
      { mail: { tool: 'charge', optional: true } },
      { mail: [failure] },
      { lockDuration: 1_000 },
    );
    await until(() => trail().length > 0);
    await interrupt(tools);
    await reach('a');
    await until(async () => (await tools.status('a')).result);
    expect([(await tools.status('a')).result.steps.mail.status, alerts.length]).toEqual(['unknown', 1]);
  });

  it('is not repeated by the replay of another step, if it is optional', async () => {
    const { reach, trail, deadLetters } = await submit(
      { mail: { tool: 'charge', optional: true }, pay: { tool: 'charge', needs: ['mail'] } },
      { mail: [outage], pay: [outage] },
    );
    await reach('a');
    expect((await deadLetters.get('a')).step).toBe('pay');
    await deadLetters.replay('a');
    expect([(await reach('a')).result.status, trail()]).toEqual(['partial', ['mail', 'pay', 'pay']]);
  });

  it('gets a dead letter of its own when another step in doubt is replayed', async () => {
    const { reach, trail, deadLetters } = await submit(
      { pay: { tool: 'charge' }, book: { tool: 'charge' } },
      { pay: [outage], book: [outage] },
    );
    const named = [];
    while ((await reach('a')).state === 'dead') {
      named.push([(await deadLetters.get('a')).step, trail().length]);
      await deadLetters.replay('a');
    }
    expect([named, trail().length]).toEqual([
      [
        ['pay', 2],
        ['book', 2],
      ],
      4,
    ]);
  });

  it('is still compensated after the replay of another step, if it is idempotent', async () => {
    const { reach, trail, deadLetters } = await submit(
      { hold: { tool: 'sync', compensate: 'undo' }, pay: { tool: 'charge' } },
      { hold: [outage, declined], pay: [outage] },
      { retry: { delay: '1m' } },
    );
    await reach('a');
    await deadLetters.replay('a');
    expect([(await reach('a')).result.steps.hold.status, trail().at(-1)]).toEqual([
      'compensated',
      'undo hold',
    ]);
  });
});

describeOnEachQueue('a step that fails', () => {
  it.each([
    [true, refused, 'partial'],
    [true, outage, 'partial'],
    [false, refused, 'failed'],
  ])(
    'for all of retry.for is logged and alerted once (optional: %s, %#)',
    async (optional, failure, status) => {
      const { reach, trail, alerts, logs } = await submit(
        { mail: { tool: 'sync', optional } },
        { mail: Array(99).fill(failure) },
      );
      await until(() => trail().length > 1);
      expect(alerts).toEqual([]);
      shiftClock(86_400_000);
      expect([(await reach('a')).result.status, alerts.length]).toEqual([status, 1]);
      expect(JSON.stringify(logs.errors)).toContain('Step mail');
    },
  );
});
