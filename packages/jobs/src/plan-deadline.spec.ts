import { expect, it } from '@jest/globals';
import { BusinessException, currentCall } from 'nestjs-breakwater';
import { describeOnEveryQueue } from '../../../libs/test-kit/src/every-queue.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { gate, outage, refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startAppOnQueue, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';

const plans = {
  order: ({ second = 'charge', isReceiptOptional = false }) => ({
    steps: {
      stock: { tool: 'sync', compensate: 'undo' },
      pay: { tool: second, needs: ['stock'] },
      receipt: { tool: 'limited', needs: ['pay'], optional: isReceiptOptional },
    },
  }),
};
const passDeadline = () => shiftClock(3_600_000);

describeOnEveryQueue("a plan's deadline", (newQueue) => {
  /** `behaviours` says by tool what it does. The plan has the ticket `a`. */
  async function submit(behaviours, input = {}, options = {}, queue?) {
    const behave = ({ tool }) => behaviours[tool]?.();
    const app = await startAppOnQueue(await newQueue(queue), { plans, behave });
    await app.tools.submitPlan('order', input, { ticket: 'a', deadline: '10m', ...options });
    const trail = () => app.payments.runs.map(({ tool }) => tool).join(' ');
    const ending = async () => {
      const { state, result } = await app.reach('a');
      return [state, result?.status, trail()];
    };
    return { ...app, ending };
  }

  it('awaits the running step without aborting it, starts no other, and undoes the plan', async () => {
    let signal;
    const paying = gate();
    const { ending } = await submit({ charge: () => (signal = currentCall().signal) && paying.promise });
    await until(() => signal);
    passDeadline();
    paying.open();
    expect([await ending(), signal.aborted]).toEqual([['cancelled', 'failed', 'sync charge undo'], false]);
  });

  it.each([
    [
      'the last step ends late',
      { limited: passDeadline },
      {},
      ['succeeded', 'succeeded', 'sync charge limited'],
    ],
    [
      'only an optional step is left',
      { charge: passDeadline },
      { isReceiptOptional: true },
      ['succeeded', 'partial', 'sync charge'],
    ],
  ])('lets the plan stand if %s', async (_, behaviours, input, expected) => {
    expect(await (await submit(behaviours, input)).ending()).toEqual(expected);
  });

  it('wakes a plan that waits for its next try, and starts none', async () => {
    const { ending } = await submit(
      { charge: () => Promise.reject(refused()) },
      {},
      { deadline: '1.5s' },
      { retry: { delay: '1h' } },
    );
    expect(await ending()).toEqual(['cancelled', 'failed', 'sync charge undo']);
  });

  it.each([
    [true, ['succeeded', 'partial', 'sync render']],
    [false, ['cancelled', 'failed', 'sync render undo']],
  ])('awaits a callback that is due, with an optional step left: %s', async (isReceiptOptional, expected) => {
    const { tools, reach, payments, ending } = await submit(
      { render: passDeadline },
      { second: 'render', isReceiptOptional },
    );
    expect((await reach('a', ['waiting'])).waitingFor.reason).toBe('callback');
    expect(await tools.complete(payments.runs[1].callbackToken)).toBe(true);
    expect(await ending()).toEqual(expected);
  });

  it('counts from the scheduled start', async () => {
    // The first step ends 10 minutes after the submission, and just before 10 minutes after the start.
    const due = Date.now() + 1_000;
    const sync = () => shiftClock(due + 599_100 - Date.now());
    const { ending } = await submit({ sync, charge: passDeadline }, {}, { at: new Date(due) });
    expect(await ending()).toEqual(['cancelled', 'failed', 'sync charge undo']);
  });

  it('binds no compensation, and leaves a plan that had failed before it as failed', async () => {
    let undoings = 0;
    const { ending } = await submit({
      charge: () => Promise.reject(new BusinessException('DECLINED', 'No')),
      undo() {
        if (++undoings === 1) passDeadline();
        if (undoings < 3) throw refused();
      },
    });
    expect(await ending()).toEqual(['succeeded', 'failed', 'sync charge undo undo undo']);
  });

  it.each([
    ['replay', 'sync charge charge limited'],
    ['resolve', 'sync charge limited'],
  ])('leaves a step in doubt to a person, and does not bind the plan after %s', async (action, trail) => {
    const behaviours = {
      charge() {
        passDeadline();
        throw outage();
      },
    };
    const { ending, deadLetters } = await submit(behaviours);
    expect(await ending()).toEqual(['dead', 'unresolved', 'sync charge']);
    delete behaviours.charge;
    await deadLetters[action]('a');
    expect(await ending()).toEqual(['succeeded', 'succeeded', trail]);
  });

  it('only finishes the undoing if an expired plan is replayed', async () => {
    const behaviours = { charge: passDeadline, undo: () => Promise.reject(new TypeError('bug')) };
    const { ending, deadLetters } = await submit(behaviours);
    expect(await ending()).toEqual(['dead', 'failed', 'sync charge undo']);
    delete behaviours.undo;
    await deadLetters.replay('a');
    expect(await ending()).toEqual(['cancelled', 'failed', 'sync charge undo undo']);
  });
});

describeOnEachQueue('a plan that no worker could run', () => {
  it('cannot be resolved, and has no deadline once it is replayed', async () => {
    const { url } = await startQueue();
    const web = await startJobsApp(url, { plans, worker: false });
    const stranger = await startJobsApp(url, { retry: { delay: 20, for: 50 } });
    await web.tools.submitPlan('order', {}, { ticket: 'a', deadline: 1 });
    await web.reach('a', ['dead']);
    await stranger.close();
    await expect(web.deadLetters.resolve('a')).rejects.toMatchObject({ code: 'NOT_IN_DOUBT' });
    await web.deadLetters.replay('a');
    await startJobsApp(url, { plans });
    expect(await web.reach('a')).toMatchObject({ state: 'succeeded', result: { status: 'succeeded' } });
  });
});
