import { describe, expect, it, jest } from '@jest/globals';
import { currentCall } from 'nestjs-breakwater';
import { advance, gate, hang, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { began, died, failed, succeeded } from '../../../../libs/test-kit/src/journals.js';
import { LOCK_MS, startJob, TAKEOVER_MS, TICKET } from '../../../../libs/test-kit/src/shared-queue.js';

const TWO_STEPS = {
  pay: { tool: 'charge' },
  ship: { tool: 'charge', needs: ['pay'], input: ({ pay }) => `ship ${pay}` },
};

useFakeClock();

/** The first worker is cut off while it runs `pay`, and a second one takes the job. */
async function takeOver(name, options?, beforeTakeover?) {
  const work = gate();
  const signals = [];
  const first = await startJob(name, {
    script: { pay: [() => (signals.push(currentCall().signal), work.promise)] },
    ...options,
  });
  first.link.cut();
  const second = await first.queue.startWorker();
  const report = async (outcome) => {
    first.link.mend();
    work.open(outcome);
    await advance();
  };
  beforeTakeover?.(second.link, report);
  await advance(TAKEOVER_MS);
  return { ...second, queue: first.queue, report, signal: signals[0] };
}

describe('when a worker dies', () => {
  it('in an idempotent call, the next one runs it under the same key', async () => {
    const { tools, queue, signal } = await takeOver('sync');
    expect([await tools.status(TICKET), queue.runs[1].idempotencyKey]).toEqual([
      { state: 'succeeded', result: 'pay done' },
      queue.runs[0].idempotencyKey,
    ]);
    expect(signal.reason).toMatchObject({
      name: 'AbortError',
      message: 'The worker lost its lock on the job',
    });
  });

  it('in any other call, the job is a dead letter', async () => {
    const { deadLetters, queue } = await takeOver('charge');
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
      'pay',
      {
        reason: 'in-doubt',
        error: {
          code: 'WORKER_LOST',
          delivery: 'unknown',
          message: expect.stringContaining('while it ran charge'),
        },
      },
    ]);
  });

  it('in an optional step, the plan goes on and the loss is reported', async () => {
    const { tools, alerts, logs } = await takeOver('order', {
      steps: { ...TWO_STEPS, pay: { tool: 'charge', optional: true } },
    });
    expect((await tools.status(TICKET)).result).toMatchObject({
      status: 'partial',
      steps: { pay: { status: 'unknown' }, ship: { status: 'succeeded' } },
    });
    expect([alerts.length, JSON.stringify(logs.errors)]).toEqual([1, expect.stringContaining('Step pay')]);
  });

  it.each([
    [undefined, 'pay', 'dead'],
    ['undo', 'pay, undo pay', 'succeeded'],
  ])(
    'in an idempotent step that is out of time, with the compensation %s',
    async (compensate, trail, state) => {
      const { tools, queue, alerts } = await takeOver('order', {
        steps: { pay: { tool: 'sync', compensate } },
        jobs: { retry: { for: 1_000 } },
      });
      expect([queue.trail, (await tools.status(TICKET)).state, alerts.length]).toEqual([
        trail,
        state,
        compensate ? 0 : 1,
      ]);
    },
  );
});

describe('when a worker was only slow', () => {
  it('its success revives the dead letter', async () => {
    const { tools, queue, report } = await takeOver('charge');
    await report('late');
    expect([await tools.status(TICKET), queue.trail]).toEqual([
      { state: 'succeeded', result: 'late' },
      'pay',
    ]);
  });

  it('its success lets the plan go on from that step', async () => {
    const { queue, report } = await takeOver('order', { steps: TWO_STEPS });
    await report('late');
    expect(queue.trail).toBe('pay, ship late');
  });

  it('its success just before the death is stored leaves no dead letter and no alert', async () => {
    const { tools, alerts, queue } = await takeOver('charge', {}, (link) =>
      link.before('died', () => new Promise((resolve) => setTimeout(resolve, 100))),
    );
    await queue.append(succeeded('call', 'late'));
    await advance(200);
    expect([await tools.status(TICKET), alerts]).toEqual([{ state: 'succeeded', result: 'late' }, []]);
  });

  it('its success revives a job whose death the store has yet to learn of', async () => {
    const work = gate();
    const { queue, link } = await startJob('charge', { script: { pay: [() => work.promise] } });
    link.cut();
    const verdict = gate();
    const rival = queue.store.consume(() => verdict.promise);
    await advance(TAKEOVER_MS);
    void rival.stop();
    await queue.append(died());
    link.mend();
    work.open('late');
    await advance(1_000);
    verdict.open({ state: 'dead', code: 'WORKER_LOST' });
    await advance(100);
    expect([await queue.store.stateOf(TICKET), link.writes]).toEqual([
      'ready',
      ['began', 'ended', 'revived'],
    ]);
  });

  it('the return of a callback tool is not taken for its result', async () => {
    const { tools, report } = await takeOver('render');
    await report('accepted');
    expect((await tools.status(TICKET)).state).toBe('dead');
  });
});

describe('when a worker stalls', () => {
  it('while it stores a beginning, the call is not in doubt, and runs once', async () => {
    const { tools, queue, link } = await startJob('charge', {
      prepare: (own) => own.before('began', () => jest.advanceTimersByTime(LOCK_MS + 500)),
    });
    await advance(10);
    expect([(await tools.status(TICKET)).state, queue.trail]).toEqual(['succeeded', 'pay']);
    expect(link.writes).toEqual(['began', 'postponed', 'began', 'ended']);
  });

  it('between two steps, it stores the first ending, and leaves the second step to the next worker', async () => {
    const { queue, link } = await startJob('order', {
      steps: TWO_STEPS,
      prepare: (own) => own.before('ended+began', () => own.cut()),
    });
    await advance(TAKEOVER_MS);
    link.mend();
    await advance();
    expect([queue.trail, link.writes]).toEqual(['pay', ['began', 'ended+began', 'ended']]);
    const { tools } = await queue.startWorker();
    expect([queue.trail, (await tools.status(TICKET)).state]).toEqual(['pay, ship pay done', 'succeeded']);
  });

  it('and another has begun the call first, it does not run it too', async () => {
    const { queue, deadLetters } = await startJob('charge', {
      prepare: (link, shared) => link.before('began', () => shared.append(began('call'))),
    });
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject(['', { mayHaveHappened: true }]);
  });

  it('and another has ended the call first, it takes that result', async () => {
    const { queue, tools } = await startJob('sync', {
      prepare: (link, shared) =>
        link.before('began', () => shared.append(began('call'), succeeded('call', 'rival'))),
    });
    expect([queue.trail, await tools.status(TICKET)]).toEqual(['', { state: 'succeeded', result: 'rival' }]);
  });
});

describe('a success that may have a rival', () => {
  const steps = { ...TWO_STEPS, pay: { tool: 'sync' } };
  const lost = () => began('step:pay', { at: Date.now(), args: [{ value: 'pay' }] });

  it.each([
    ['a lost worker', () => [lost()]],
    [
      'a replay',
      () => [
        lost(),
        failed('step:pay'),
        died(),
        { type: 'replayed', death: 2, unchecked: { units: [], at: 0 } },
      ],
    ],
  ])('after %s is stored before later steps use it', async (_, earlier) => {
    const { queue, link } = await startJob('order', { steps, submit: { delay: 10 } });
    await queue.append(...earlier());
    link.before('ended', () => queue.append(succeeded('step:pay', 'rival')));
    await advance(10);
    expect(queue.trail).toBe('pay, ship rival');
  });
});

describe('a job in which workers keep dying', () => {
  async function afterDeaths(count) {
    const job = await startJob('sync', {
      script: { before: [() => job.work.promise], pay: [hang] },
      submit: { delay: 10 },
    });
    job.work = gate();
    await job.queue.append(
      ...Array.from({ length: count }, (_, run) => began('call', { run: `${run}`, at: Date.now() })),
    );
    await job.tools.submit('sync', 'before');
    await advance(10);
    return job;
  }

  it.each([
    [1, 'before, pay'],
    [2, 'before'],
    [4, 'before'],
  ])('after %i deaths, leaves "%s" running', async (count, trail) => {
    const { queue, work } = await afterDeaths(count);
    expect(queue.trail).toBe(trail);
    work.open();
    await advance();
    expect(queue.trail).toBe('before, pay');
  });

  it('is a dead letter after 5', async () => {
    const { queue, deadLetters } = await afterDeaths(5);
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
      'before',
      {
        reason: 'worker-deaths',
        error: { delivery: 'unknown', message: expect.stringContaining('5 workers died') },
      },
    ]);
  });
});
