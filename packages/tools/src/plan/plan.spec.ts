import { beforeEach, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  BusinessException,
  createPolicy,
  currentCall,
  detached,
  effect,
  TimeoutException,
} from 'nestjs-breakwater';
import {
  advance,
  hang,
  outage,
  refused,
  sleep,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { Tool, ToolExecutor, ToolsModule } from '../index.js';

class Tools {
  @Tool('write') async write({ run }) {
    return run();
  }
  @Tool('repeatable', { idempotent: true }) async repeatable({ run }) {
    return run();
  }
  @Tool('undo') async undo({ input, result }) {
    return input.undo(result);
  }
}

let tools, resilience;
const onError = jest.fn();
beforeEach(async () => {
  onError.mockClear();
  const context = await startContext({
    resilience: { errors: { onError } },
    imports: [ToolsModule.register()],
    providers: [Tools],
  });
  [tools, resilience] = [context.app.get(ToolExecutor), context.resilience];
});
useFakeClock();

const step = (run, { undo, ...others } = {}) => ({
  tool: 'write',
  input: { run, undo },
  compensate: undo && 'undo',
  ...others,
});
const failWith = (error) => () => Promise.reject(error);
const declined = failWith(new BusinessException('DECLINED', 'no'));
const statuses = ({ status, steps }) =>
  `${status}: ${Object.values(steps)
    .map((each) => each.status)
    .join(' ')}`;

async function run(steps, options) {
  const outcome = watch(tools.run({ steps }, options));
  await advance(100_000);
  if (outcome.error) throw outcome.error;
  return outcome.value;
}

it('runs independent steps side by side, and passes results on', async () => {
  const start = performance.now();
  const sum = {
    tool: 'write',
    needs: ['a', 'b'],
    input: ({ a, b }) => ({ run: () => [a + b, performance.now() - start] }),
  };
  const result = await run({
    sum,
    a: step(() => sleep(50).then(() => 1)),
    b: step(() => sleep(50).then(() => 2)),
  });
  expect(result).toMatchObject({
    status: 'succeeded',
    steps: { sum: { status: 'succeeded', result: [3, 50] } },
  });
});

it('is partial when an optional step fails, and those that need it run without its result', async () => {
  const result = await run({
    mail: step(failWith(outage()), { optional: true }),
    log: { tool: 'write', needs: ['mail'], input: (results) => ({ run: () => 'mail' in results }) },
  });
  expect([statuses(result), result.steps.log.result]).toEqual(['partial: unknown succeeded', false]);
  expect(onError).not.toHaveBeenCalled();
});

const afterAWrite = (error) => () => effect(() => 'saved').then(failWith(error));

it.each([
  ['a business failure', 'write', declined, 'failed: compensated failed skipped', 0],
  ['a refused connection', 'write', failWith(refused()), 'failed: compensated failed skipped', 0],
  [
    'an unknown error with no write',
    'write',
    failWith(new Error('x')),
    'failed: compensated failed skipped',
    0,
  ],
  ['a bug with no write', 'write', failWith(new TypeError('x')), 'failed: compensated failed skipped', 1],
  ['a timeout of an idempotent step', 'repeatable', hang, 'failed: compensated compensated skipped', 0],
  ['a timeout', 'write', hang, 'unresolved: succeeded unknown skipped', 1],
  [
    'a bug after a write',
    'write',
    afterAWrite(new TypeError('x')),
    'unresolved: succeeded unknown skipped',
    1,
  ],
  [
    'a refused connection after a write',
    'write',
    afterAWrite(refused()),
    'unresolved: succeeded unknown skipped',
    1,
  ],
])('after %s', async (_, tool, work, expected, alerts) => {
  const undo = jest.fn();
  const result = await run({
    stock: step(() => 'held', { undo }),
    charge: step(work, { tool, undo, needs: ['stock'] }),
    ship: step(jest.fn(), { needs: ['charge'] }),
  });
  expect([statuses(result), onError.mock.calls.length]).toEqual([expected, alerts]);
  expect(undo.mock.calls).toEqual(
    expected.startsWith('unresolved') ? [] : [...(tool === 'repeatable' ? [[undefined]] : []), ['held']],
  );
});

it('emits each change of a step', async () => {
  const trail = [];
  resilience.events$.subscribe(
    (event) => event.type === 'step' && trail.push(`${event.step} ${event.status}`),
  );
  await run({
    a: step(() => 1, { undo: jest.fn() }),
    b: step(declined, { needs: ['a'] }),
    c: step(jest.fn(), { needs: ['b'] }),
  });
  expect(trail).toEqual(['a running', 'a succeeded', 'b running', 'b failed', 'a compensated', 'c skipped']);
});

it('takes an input function that throws for a bug in its step', async () => {
  const result = await run({
    a: step(() => 1, { undo: jest.fn() }),
    b: { tool: 'write', needs: ['a'], input: ({ a }) => a.b.c },
  });
  expect(statuses(result)).toBe('failed: compensated failed');
  expect(onError.mock.calls).toMatchObject([[{ kind: 'programming' }]]);
});

it.each([
  ['its signal', (steps, signal) => tools.run({ steps }, { signal })],
  [
    'an enclosing call',
    (steps, signal, seen) =>
      void watch(createPolicy({}).execute(() => seen(tools.run({ steps })), { signal })),
  ],
])('cancelled by %s starts nothing more, and compensates outside the abort', async (_, start) => {
  const [controller, undo] = [new AbortController(), jest.fn(() => currentCall().signal.aborted)];
  let plan;
  const steps = {
    a: step(() => 1, { undo }),
    b: step(hang, { tool: 'repeatable', needs: ['a'], optional: true }),
    c: step(jest.fn(), { needs: ['b'] }),
  };
  plan = start(steps, controller.signal, (inner) => (plan = inner)) ?? plan;
  await advance(10);
  controller.abort();
  expect(statuses(await plan)).toBe('failed: compensated failed skipped');
  expect(undo).toHaveReturnedWith(false);
});

it.each([
  [
    {
      b: { tool: 'write', needs: ['c'] },
      c: { tool: 'write', needs: ['d'] },
      d: { tool: 'write', needs: ['c'] },
    },
    'in a cycle, c → d → c',
  ],
  [{ b: { tool: 'write', needs: ['z'] } }, 'needs of step "b": there is no step named "z"'],
  [{ b: { tool: 'wrte' } }, 'step "b", there is no tool named "wrte"; use "write"'],
  [{ b: { tool: 'write', compensate: 'gone' } }, 'there is no tool named "gone"'],
  [{ b: { tool: 'write', need: ['a'] } }, 'steps.b.need is not an option; use needs'],
])('refuses %j before anything runs', async (steps, message) => {
  const work = jest.fn();
  await expect(run({ a: step(work), ...steps })).rejects.toThrow(message);
  expect(work).not.toHaveBeenCalled();
});

it('keeps its promises for any graph and any failures', async () => {
  const ENDINGS = {
    ok: () => 'done',
    declined,
    refused: failWith(refused()),
    timeout: failWith(new TimeoutException()),
  };
  const anyStep = fc.record({
    needs: fc.array(fc.nat(), { maxLength: 3 }),
    takes: fc.nat(30),
    ending: fc.constantFrom(...Array(9).fill('ok'), 'declined', 'refused', 'timeout'),
    idempotent: fc.boolean(),
    optional: fc.constantFrom(false, false, true),
    undoing: fc.constantFrom('works', 'works', 'fails', 'none'),
  });
  const seen = new Set();

  const property = fc.asyncProperty(fc.array(anyStep, { minLength: 2, maxLength: 10 }), async (given) => {
    onError.mockClear();
    const [started, ended, undone] = [[], [], []];
    const isFatal = (index) => given[index].ending !== 'ok' && !given[index].optional;
    const steps = given.map(({ needs: picks, takes, ending, idempotent, optional, undoing }, index) => {
      const needs = index === 0 ? [] : picks.map((pick) => pick % index);
      const work = async () => {
        started.push({
          index,
          isEarly: !needs.every((need) => ended.includes(need)),
          isLate: ended.some(isFatal),
        });
        await detached(() => sleep(takes));
        ended.push(index);
        return ENDINGS[ending]();
      };
      const undo = () => undone.push(index) && undoing === 'fails' && Promise.reject(outage());
      return [
        `s${index}`,
        step(work, {
          tool: idempotent ? 'repeatable' : 'write',
          needs: needs.map((need) => `s${need}`),
          optional,
          undo: undoing === 'none' ? undefined : undo,
        }),
      ];
    });
    const result = await run(Object.fromEntries(steps.toReversed()));
    seen.add(result.status);

    expect(started.filter(({ isEarly, isLate }) => isEarly || isLate)).toEqual([]);
    expect(ended.toSorted()).toEqual([...new Set(started.map(({ index }) => index))].toSorted());
    const unknown = ended.filter(
      (index) => isFatal(index) && given[index].ending === 'timeout' && !given[index].idempotent,
    );
    const status =
      unknown.length > 0
        ? 'unresolved'
        : ended.some(isFatal)
          ? 'failed'
          : given.every(({ ending }) => ending === 'ok')
            ? 'succeeded'
            : 'partial';
    expect(result.status).toBe(status);

    const hadEffect = ({ ending, idempotent, undoing }) =>
      undoing !== 'none' && (ending === 'ok' || (ending === 'timeout' && idempotent));
    expect(undone).toEqual(
      status === 'failed' ? ended.filter((index) => hadEffect(given[index])).toReversed() : [],
    );
    const broken = undone.filter((index) => given[index].undoing === 'fails');
    expect(undone.map((index) => result.steps[`s${index}`].status)).toEqual(
      undone.map((index) => (broken.includes(index) ? 'compensation-failed' : 'compensated')),
    );
    expect(onError).toHaveBeenCalledTimes(broken.length + unknown.length);
    if (broken.length > 0 && undone.at(-1) !== broken[0]) seen.add('undoing went on');
  });
  await fc.assert(property, { seed: 9, numRuns: 200 });
  expect([...seen].toSorted()).toEqual(['failed', 'partial', 'succeeded', 'undoing went on', 'unresolved']);
});
