// Runs random plans on real stores, through crashes, lost answers, refusals and deploys that change their steps.
// The seed fixes the plans and their faults. The order of events is the machine's, and every order must pass.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { currentCall } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, hang, until } from '../../../libs/test-kit/src/fixtures.js';
import { shiftClock, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';

const SEEDS = (process.env.PLAN_SEEDS ?? '1,2').split(',').map(Number);
const PLANS = 60;
const MAX_CRASHES = 4;
const MAX_STEPS = 4;

const weighted = (weights) =>
  fc.oneof(...Object.entries(weights).map(([value, weight]) => ({ arbitrary: fc.constant(value), weight })));
/** What the bank does with each request for one effect, in turn. After these it is healthy. */
const faults = fc.array(weighted({ healthy: 6, busy: 6, lost: 4, refusal: 3, crash: 1 }), { maxLength: 3 });
const step = fc.record({
  tool: fc.constantFrom('charge', 'sync'),
  optional: weighted({ yes: 1, no: 5 }).map((answer) => answer === 'yes'),
  compensate: fc.constantFrom('undo', 'undo', undefined),
  needsPrevious: fc.constantFrom(true, true, false),
  faults,
  undoFaults: faults,
});
const plan = fc.record({
  steps: fc.array(step, { minLength: 2, maxLength: MAX_STEPS }),
  change: weighted({ rename: 4, remove: 2, add: 2, retool: 2, none: 1 }),
  at: fc.nat(1),
});

/** A step's `effect` is the work that it does, and stays the same whatever a version calls the step. */
function stepsOf({ id, steps, change, at }, version) {
  const all = steps.map((each, index) => ({ ...each, name: `s${index}`, effect: `${id}/${index}` }));
  if (change === 'rename' && version === 1) all[at].name = 'renamed';
  if (change === 'retool' && version === 1) all[at].tool = all[at].tool === 'sync' ? 'charge' : 'sync';
  if (change === (version === 1 ? 'remove' : 'add')) all.splice(at, 1);
  return all;
}

function planOf(input, version) {
  const steps = stepsOf(input, version).map(
    ({ name, tool, optional, compensate, needsPrevious, effect }, index, all) => [
      name,
      {
        tool,
        optional,
        compensate,
        input: effect,
        needs: needsPrevious && index > 0 ? [all[index - 1].name] : [],
      },
    ],
  );
  return { steps: Object.fromEntries(steps) };
}

/** Counts effects where they arrive. Only for the idempotent tool does it know a repeated key. */
async function startBank(plans, crash) {
  const [counts, keys, scripts] = [new Map(), new Set(), new Map()];
  for (const { id, steps } of plans) {
    for (const [index, each] of steps.entries())
      scripts.set(`${id}/${index}`, [...each.faults]).set(`undo ${id}/${index}`, [...each.undoFaults]);
  }
  const server = createServer(({ headers: { effect, key, worker }, socket }, response) => {
    const fault = scripts.get(effect).shift();
    if (fault === 'busy') return void response.writeHead(429).end();
    if (fault === 'refusal') return void response.writeHead(402).end();
    if (!keys.has(key)) counts.set(effect, (counts.get(effect) ?? 0) + 1);
    if (key) keys.add(key);
    if (fault === 'crash') crash(worker);
    if (fault === 'lost' || fault === 'crash') socket.destroy();
    else response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    count: (effect) => counts.get(effect) ?? 0,
    counts,
  };
}

/** Workers in this process. One that crashes is cut off from its store and the bank at once, and stores nothing more. */
class Fleet {
  workers = [];
  crashes = 0;
  starting = Promise.resolve();

  constructor(queue) {
    this.queue = queue;
  }

  start(version) {
    return (this.starting = this.starting.then(async () => {
      const [proxy, send] = [await CuttingProxy.start(this.queue.port), createFetch()];
      afterTest(() => proxy.stop());
      const worker = { id: String(this.workers.length), version, proxy, isUp: true };
      this.workers.push(worker);
      worker.app = await startJobsApp(this.queue.url.replace(`:${this.queue.port}`, `:${proxy.port}`), {
        plans: { order: (input) => planOf(input, version) },
        tools: { charge: { circuitBreaker: { minimumCalls: 10_000 } } },
        retry: { delay: 40, maxDelay: 200 },
        lockDuration: 600,
        concurrency: 4,
        drainFor: 300,
        behave: async ({ tool, args: [input] }) => {
          if (worker.hasCrashed) return hang();
          const effect = tool === 'undo' ? `undo ${input.input}` : input;
          const key = tool === 'sync' ? { key: currentCall().idempotencyKey } : {};
          await (
            await send(this.bank.url, { method: 'POST', headers: { effect, worker: worker.id, ...key } })
          ).text();
        },
      });
    }));
  }

  crash(id) {
    const worker = this.workers[id];
    if (!worker.isUp || this.crashes === MAX_CRASHES) return;
    this.crashes += 1;
    Object.assign(worker, { isUp: false, hasCrashed: true });
    worker.proxy.stop();
    void worker.app?.close();
    void this.start(worker.version);
  }

  async stop(version) {
    for (;;) {
      await this.starting;
      const worker = this.workers.find((each) => each.isUp && each.version === version);
      if (!worker) return;
      worker.isUp = false;
      await worker.app.close();
    }
  }
}

/** Lists what breaks the promise: an effect that happened twice, or that happened and is not accounted for. */
async function problemsOf(input, bank, web) {
  const { state, result } = await web.tools.status(input.id);
  const letter = await web.deadLetters.get(input.id);
  return input.steps.flatMap(({ optional, compensate }, index) => {
    const effect = `${input.id}/${index}`;
    const [done, undone] = [bank.count(effect), bank.count(`undo ${effect}`)];
    const names = [0, 1].map(
      (version) => stepsOf(input, version).find((each) => each.effect === effect)?.name,
    );
    const outcomes = names
      .map((name) => result?.steps[name])
      .filter((each) => each && each.status !== 'skipped');
    const { status, mayHaveHappened } = outcomes[0] ?? {};
    const isSaidInDoubt = status === 'unknown' || mayHaveHappened === true;
    const checks = {
      'happened twice': done <= 1 && undone <= 1,
      'is said to have succeeded': status !== 'succeeded' || (done === 1 && undone === 0),
      'is said to be undone': status !== 'compensated' || undone === 1,
      'was undone in a plan that stands': undone === 0 || state === 'dead' || result.status === 'failed',
      'is not accounted for':
        done === 0 ||
        status === 'compensated' ||
        (state === 'dead'
          ? status === 'compensation-failed' ||
            ((status === 'succeeded' || isSaidInDoubt) &&
              (letter.mayHaveHappened || letter.reason === 'not-undone'))
          : (status === 'succeeded' || (optional && isSaidInDoubt)) &&
            !(compensate && result.status === 'failed')),
    };
    return Object.keys(checks)
      .filter((problem) => !checks[problem])
      .map((problem) => ({ effect, problem, done, undone, state, result, letter }));
  });
}

describeOnEachQueue('plans under faults and deploys', () => {
  it.each(SEEDS)('repeat no step, and account for each one that happened (seed %i)', async (seed) => {
    const plans = fc
      .sample(plan, { seed, numRuns: PLANS, unbiased: true })
      .map((each, index) => ({ ...each, id: `p${index}` }));
    const queue = await startQueue();
    const fleet = new Fleet(queue);
    const bank = (fleet.bank = await startBank(plans, (id) => fleet.crash(id)));
    const web = await startJobsApp(queue.url, {
      worker: false,
      plans: { order: (input) => planOf(input, 0) },
    });
    const submit = (batch) =>
      Promise.all(batch.map((input) => web.tools.submitPlan('order', input, { ticket: input.id })));
    const problems = async () =>
      (await Promise.all(plans.map((input) => problemsOf(input, bank, web)))).flat();
    const allReach = async (isThere) => {
      for (const { id } of plans) await until(async () => isThere(await web.tools.status(id)));
    };
    const isOver = ({ state }) => state === 'succeeded' || state === 'dead';

    // A rolling deploy in the middle of the first half, and a rollback in the middle of the second.
    await fleet.start(0);
    for (const [version, batch] of [
      [1, plans.slice(0, PLANS / 2)],
      [0, plans.slice(PLANS / 2)],
    ]) {
      const before = bank.counts.size;
      await submit(batch);
      await until(() => bank.counts.size > before + PLANS / 4);
      await fleet.start(version);
      await fleet.stop(1 - version);
    }
    await allReach((status) => isOver(status) || status.waitingFor?.reason === 'worker');
    shiftClock(15 * 60_000);
    await allReach(isOver);
    expect(await problems()).toEqual([]);
    const reasons = new Set((await web.deadLetters.list()).map(({ reason }) => reason));
    expect([fleet.crashes > 0, [...reasons]]).toEqual([
      true,
      expect.arrayContaining(['plan-changed', 'in-doubt']),
    ]);

    // A person deploys both versions, and replays each dead letter whose step the bank has not seen.
    await fleet.start(1);
    for (let round = 0; round < MAX_STEPS; round++) {
      for (const { id, input, step: name, reason } of await web.deadLetters.list()) {
        const { effect } = [0, 1]
          .flatMap((version) => stepsOf(input, version))
          .find((each) => each.name === name);
        if (
          reason === 'plan-changed' ||
          bank.count(reason === 'not-undone' ? `undo ${effect}` : effect) === 0
        )
          await web.deadLetters.replay(id);
      }
      await allReach(isOver);
      expect(await problems()).toEqual([]);
    }
    await fleet.starting;
  });
});
