import { expect, it } from '@jest/globals';
import { advance, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { jobOf } from '../../../../libs/test-kit/src/job-stores.js';
import { declined, SharedQueue, startJob, TICKET } from '../../../../libs/test-kit/src/shared-queue.js';
import { as, tenant } from '../../../../libs/test-kit/src/tenants.js';

const MINUTE_MS = 60_000;
const stock = { tool: 'sync', compensate: 'undo' };
const pay = { tool: 'charge', needs: ['stock'] };
/** Few looks at a job that waits for minutes. */
const jobs = { retry: { delay: 4 * MINUTE_MS, for: 10 * MINUTE_MS } };

useFakeClock();

/** A plan waits for its next try, while a deploy replaces its worker. */
async function deploy(code, script = { pay: [refused] }) {
  const { queue, close } = await startJob('order', { steps: { stock, pay }, script, jobs });
  await close();
  const worker = await queue.startWorker(code);
  await (await queue.store.get(TICKET)).wake();
  await advance();
  return { ...worker, queue };
}

it.each([
  [{ format: 99 }, 'This release cannot read a job of format 99'],
  [{ name: 'gone' }, 'This app has no tool named gone'],
  [{ format: 2, tenant: 'acme' }, 'this app has no tenant option'],
])('leaves a job with %j to another worker for retry.for', async (fields, problem) => {
  const queue = new SharedQueue({ jobs });
  const { deadLetters, logs, link } = await queue.startWorker();
  await queue.store.add({ ...jobOf(TICKET), ...fields }, 0);
  await advance(10 * MINUTE_MS - 1);
  expect([await deadLetters.count(), logs.warnings[0]]).toEqual([0, expect.stringContaining(problem)]);
  await advance(1);
  expect(await deadLetters.get(TICKET)).toMatchObject({
    reason: 'not-runnable',
    mayHaveHappened: false,
    result: undefined,
    error: { message: expect.stringContaining(problem) },
  });
  expect([queue.trail, link.writes]).toEqual(['', ['unrunnable', 'died']]);
});

it('cancels a job that it cannot run, if nothing has begun', async () => {
  const queue = new SharedQueue();
  const { tools } = await queue.startWorker();
  await queue.store.add({ ...jobOf(TICKET), name: 'gone' }, 0);
  await tools.cancel(TICKET);
  await advance();
  expect([await queue.store.stateOf(TICKET), await tools.status(TICKET)]).toEqual([
    'finished',
    { state: 'cancelled' },
  ]);
});

it('runs a job as its tenant', async () => {
  const queue = new SharedQueue({ tenant, script: { pay: [() => tenant.current()] } });
  const { tools } = await queue.startWorker();
  await as('acme', () => tools.submit('charge', 'pay', { ticket: TICKET }));
  await advance();
  expect(await as('acme', () => tools.status(TICKET))).toEqual({ state: 'succeeded', result: 'acme' });
});

it.each([
  [
    { steps: { pay: { tool: 'charge' } } },
    'stock',
    ': step "stock" has begun, and this app does not have it',
  ],
  [
    { steps: { stock, pay: { ...pay, tool: 'sync' } } },
    'pay',
    ': step "pay" began with the tool "charge", and this app has the tool "sync"',
  ],
  [
    { steps: { stock: { tool: 'sync' }, pay } },
    'stock',
    ': step "stock" began with the compensation "undo", and this app has none',
  ],
  [{ steps: { pay } }, undefined, ': this app cannot make its steps from the stored input'],
])(
  'runs nothing of a plan that has changed, and gives it up after 15 minutes (%#)',
  async (code, step, change) => {
    const { deadLetters, queue, logs } = await deploy(code);
    const problem = expect.stringContaining(`The plan "order" has changed${change}`);
    expect(logs.warnings).toEqual([problem]);
    await advance(15 * MINUTE_MS - 1);
    expect(await deadLetters.count()).toBe(0);
    await advance(1);
    expect([queue.trail, await deadLetters.get(TICKET)]).toMatchObject([
      'stock, pay',
      {
        reason: 'plan-changed',
        error: { message: problem },
        step,
        result: { steps: { stock: { status: 'succeeded' }, pay: { status: 'skipped' } } },
      },
    ]);
  },
);

it('does not go on with a compensation whose tool has changed', async () => {
  const { logs } = await deploy(
    { steps: { stock: { ...stock, compensate: 'sync' }, pay } },
    { pay: [declined], 'undo stock': [refused] },
  );
  expect(logs.warnings).toEqual([
    expect.stringContaining('the compensation of step "stock" began with the tool "undo"'),
  ]);
});

it('leaves the undoing of a cancelled plan to a worker whose code fits', async () => {
  const { tools, queue, close } = await deploy({ steps: { pay: { tool: 'charge' } } });
  await tools.cancel(TICKET);
  await advance();
  await close();
  await queue.startWorker();
  await advance(5 * MINUTE_MS);
  expect(queue.trail).toBe('stock, pay, undo stock');
});

it('does not take the wait for such a worker from the time for tries', async () => {
  const { queue, close } = await deploy({ steps: { pay: { tool: 'charge' } } }, { pay: [refused, refused] });
  await advance(11 * MINUTE_MS);
  await close();
  await queue.startWorker();
  await advance(10 * MINUTE_MS);
  expect(queue.trail).toBe('stock, pay, pay, pay');
});

it('holds the later steps until a need that a deploy gave to an ended step has ended too', async () => {
  const { queue } = await deploy(
    {
      tools: { sync: { queue: { retry: { delay: MINUTE_MS } } } },
      steps: {
        check: { tool: 'sync' },
        stock: { ...stock, needs: ['check'] },
        pay,
        ship: { tool: 'charge', needs: ['stock'] },
      },
    },
    { pay: [refused], check: [refused] },
  );
  expect(queue.trail).toBe('stock, pay, check');
  await advance(5 * MINUTE_MS);
  expect(queue.trail).toBe('stock, pay, check, check, ship, pay');
});
