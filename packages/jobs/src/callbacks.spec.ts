import { beforeEach, expect, it } from '@jest/globals';
import { BusinessException } from 'nestjs-breakwater';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';

describeOnEachQueue('a callback', () => {
  let queue, app;
  beforeEach(async () => {
    queue = await startQueue();
    app = await startJobsApp(queue.url);
  });

  async function submitAndWait() {
    const { ticket } = await app.tools.submit('render', 'film');
    await app.reach(ticket, ['waiting']);
    return { ticket, token: app.payments.runs.at(-1).callbackToken };
  }

  it('that comes to another process ends the call', async () => {
    const web = await startJobsApp(queue.url, { worker: false });
    const { ticket, token } = await submitAndWait();
    expect(await web.tools.complete(token, { url: 'film.mp4' })).toBe(true);
    expect(await app.reach(ticket)).toEqual({ state: 'succeeded', result: { url: 'film.mp4' } });
    expect(app.payments.runs).toHaveLength(1);
  });

  it.each([
    ['returns', () => 'accepted'],
    ['throws', () => Promise.reject(new Error('lost answer'))],
  ])('that comes early counts, whether the tool then %s', async (_, afterwards) => {
    app.payments.behave = ({ callbackToken }) => app.tools.complete(callbackToken, 'early').then(afterwards);
    expect(await app.reach((await app.tools.submit('render')).ticket)).toEqual({
      state: 'succeeded',
      result: 'early',
    });
  });

  it('that comes twice, even at once, counts once', async () => {
    const { ticket, token } = await submitAndWait();
    // On PostgreSQL they take two connections, so either may arrive first.
    const [completed, failed] = await Promise.all([
      app.tools.complete(token, 'first'),
      app.tools.fail(token, new BusinessException('SECOND', 'Second')),
    ]);
    expect([completed, failed].toSorted((a, b) => a - b)).toEqual([false, true]);
    expect(await app.reach(ticket)).toMatchObject(
      completed ? { state: 'succeeded', result: 'first' } : { state: 'dead', error: { code: 'SECOND' } },
    );
    expect(await app.tools.complete(token, 'third')).toBe(false);
  });

  it('that never comes leaves a dead letter, which a late one does not change', async () => {
    const { ticket, token } = await submitAndWait();
    const dead = await app.reach(ticket);
    expect(dead).toMatchObject({ state: 'dead', error: { code: 'CALLBACK_TIMEOUT' } });
    expect(await app.tools.complete(token, 'late')).toBe(false);
    expect([await app.tools.status(ticket), app.payments.runs.length, app.alerts.length]).toEqual([
      dead,
      1,
      1,
    ]);
  });

  it('can fail the call', async () => {
    const { ticket, token } = await submitAndWait();
    await app.tools.fail(token, new BusinessException('BAD_CODEC', 'Unknown codec'));
    expect(await app.reach(ticket)).toEqual({
      state: 'dead',
      error: { code: 'BAD_CODEC', message: 'Unknown codec' },
    });
  });

  it("needs its own call's token", async () => {
    const [first, second] = [await submitAndWait(), await submitAndWait()];
    const mixed = `${first.token.split('.')[0]}.${second.token.split('.')[1]}`;
    for (const token of [mixed, first.ticket, '', undefined, {}])
      expect(await app.tools.complete(token, 'forged')).toBe(false);
  });

  it('cannot be awaited by a direct call', async () => {
    await expect(app.tools.call('render')).rejects.toThrow('use submit or submitPlan');
    await expect(app.tools.run({ steps: { a: { tool: 'render' } } })).rejects.toThrow(
      'use submit or submitPlan',
    );
  });
});
