import { expect, it } from '@jest/globals';
import { BusinessException, currentCall } from 'nestjs-breakwater';
import { describeOnEveryQueue } from '../../../libs/test-kit/src/every-queue.js';
import { outage, until } from '../../../libs/test-kit/src/fixtures.js';
import { startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';

const plans = {
  order: () => ({
    steps: {
      pay: { tool: 'charge', input: 'card', compensate: 'undo' },
      ship: { tool: 'sync', needs: ['pay'], input: ({ pay }) => pay },
    },
  }),
  split: () => ({ steps: { first: { tool: 'charge' }, second: { tool: 'charge' } } }),
};
const unanswered = () => Promise.reject(outage());
const declined = () => Promise.reject(new BusinessException('DECLINED', 'No'));

describeOnEveryQueue('resolving a dead letter', (newQueue) => {
  /** `behaviours` says by tool what it does. */
  async function start(behaviours, options?) {
    const app = await startAppOnQueue(await newQueue(options), {
      plans,
      behave: ({ tool }) => behaviours[tool]?.(),
    });
    return { ...app, calls: () => app.payments.runs.map(({ tool, args }) => [tool, ...args]) };
  }

  it('ends a job with the result of the first of two people, and runs nothing again', async () => {
    const { tools, reach, deadLetters, calls } = await start({ charge: unanswered });
    await tools.submit('charge', 7, { ticket: 'a' });
    await reach('a', ['dead']);
    const results = [{ id: 'ch_1' }, null];
    const answers = await Promise.allSettled(results.map((result) => deadLetters.resolve('a', result)));
    const winner = answers.findIndex(({ status }) => status === 'fulfilled');
    expect(answers[1 - winner].reason).toMatchObject({ code: 'UNKNOWN_DEAD_LETTER' });
    expect([await reach('a'), calls(), await deadLetters.count()]).toEqual([
      { state: 'succeeded', result: results[winner] },
      [['charge', 7]],
      0,
    ]);
  });

  it.each(['replay', 'discard'])(
    'or a %s at the same time takes effect, and only that one is told so',
    async (rival) => {
      const { tools, reach, deadLetters, calls } = await start({ charge: unanswered });
      for (const actions of [
        ['resolve', rival],
        [rival, 'resolve'],
      ]) {
        const { ticket } = await tools.submit('charge');
        await reach(ticket, ['dead']);
        const runsBefore = calls().length;
        const answers = await Promise.allSettled(actions.map((action) => deadLetters[action](ticket)));
        const winner = answers.findIndex(({ status }) => status === 'fulfilled');
        expect(answers[1 - winner].reason).toMatchObject({ code: 'UNKNOWN_DEAD_LETTER' });
        const ending = await reach(ticket).then(
          ({ state }) => state,
          ({ code }) => code,
        );
        const expected = { resolve: ['succeeded', 0], replay: ['dead', 1], discard: ['UNKNOWN_TICKET', 0] };
        expect([ending, calls().length - runsBefore]).toEqual(expected[actions[winner]]);
      }
    },
  );

  it('gives the result to later steps, and to the compensation', async () => {
    const { tools, reach, deadLetters, calls } = await start({ charge: unanswered, sync: declined });
    await tools.submitPlan('order', 1, { ticket: 'a' });
    await reach('a', ['dead']);
    await deadLetters.resolve('a', 'ch_1');
    expect([(await reach('a')).result.steps.pay.status, calls()]).toEqual([
      'compensated',
      [
        ['charge', 'card'],
        ['sync', 'ch_1'],
        ['undo', { input: 'card', result: 'ch_1' }],
      ],
    ]);
  });

  it('ends the doubt about one step only', async () => {
    const { tools, reach, deadLetters, calls } = await start({ charge: unanswered });
    await tools.submitPlan('split', 1, { ticket: 'a' });
    for (const step of ['first', 'second']) {
      await reach('a', ['dead']);
      expect((await deadLetters.get('a')).step).toBe(step);
      await deadLetters.resolve('a', step);
    }
    expect([(await reach('a')).result, calls().length]).toMatchObject([
      { status: 'succeeded', steps: { first: { result: 'first' }, second: { result: 'second' } } },
      2,
    ]);
  });

  it('takes a compensation in doubt as done', async () => {
    const { tools, reach, deadLetters, calls } = await start({ sync: declined, undo: unanswered });
    await tools.submitPlan('order', 1, { ticket: 'a' });
    await reach('a', ['dead']);
    await deadLetters.resolve('a');
    expect([(await reach('a')).result.steps.pay.status, calls().length]).toEqual(['compensated', 3]);
  });

  it('undoes the step if its plan was cancelled', async () => {
    const charge = () =>
      new Promise((_, reject) => currentCall().signal.addEventListener('abort', () => reject(outage())));
    const { tools, reach, deadLetters, calls } = await start({ charge });
    await tools.submitPlan('order', 1, { ticket: 'a' });
    await until(() => calls().length > 0);
    await tools.cancel('a');
    await reach('a', ['dead']);
    await deadLetters.resolve('a', 'ch_1');
    expect([(await reach('a')).state, calls()]).toEqual([
      'cancelled',
      [
        ['charge', 'card'],
        ['undo', { input: 'card', result: 'ch_1' }],
      ],
    ]);
  });

  it('refuses an unknown id, a letter that is not in doubt and a result that is too large, and changes nothing', async () => {
    const { tools, reach, deadLetters } = await start(
      { charge: unanswered, undo: declined },
      { maxBytes: 100 },
    );
    for (const ticket of ['charge', 'undo']) await reach((await tools.submit(ticket, 1, { ticket })).ticket);
    const before = await deadLetters.list();
    await expect(deadLetters.resolve('other')).rejects.toMatchObject({
      code: 'UNKNOWN_DEAD_LETTER',
      status: 404,
    });
    await expect(deadLetters.resolve('undo')).rejects.toMatchObject({ code: 'NOT_IN_DOUBT', status: 409 });
    await expect(deadLetters.resolve('charge', 'x'.repeat(200))).rejects.toMatchObject({ status: 413 });
    expect([before.length, await deadLetters.list()]).toEqual([2, before]);
  });
});
