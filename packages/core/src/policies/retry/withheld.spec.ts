import { describe, expect, it, jest } from '@jest/globals';
import {
  advance,
  failureOf,
  hang,
  outage,
  quiet,
  refused,
  useFakeClock,
  watch,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { FailureLog } from '../../../../errors/src/failure/failure-log.js';
import { gapHazard, writeHazard } from '../../../../ledger/src/record/hazard.js';
import { Step } from '../../../../ledger/src/record/step.js';
import { Flag } from '../../../../platform/src/concurrency/flag.js';
import { buildOperation } from '../../assembly/build-operation.js';
import { createRuntime, snapshotOf } from '../../assembly/create-runtime.js';
import { inlineSpec, runFunction } from '../../assembly/inline-policy.js';
import { currentLedger, runInScope } from '../../context/scope.js';
import { createPolicy, UpstreamException } from 'nestjs-breakwater/core';
import { Retries } from './retries.js';
import { startWatchers } from '../../../../watchers/src/start-watchers.js';

useFakeClock();

const failing = (makeError = refused) => jest.fn(() => Promise.reject(makeError()));
const answer = (headers) => () =>
  UpstreamException.fromResponse(new Response(null, { status: 503, headers }));

function retrying(retry = {}, others = {}) {
  const policy = createPolicy({ retry: { delay: 100, jitter: 0, ...retry }, logger: quiet, ...others });
  const [withheld, retries] = [[], []];
  policy.onEvent(({ type, reason, seen, attempt, delayMs }) => {
    if (type === 'retry-withheld') withheld.push(seen ? `${reason}: ${seen}` : reason);
    if (type === 'retry') retries.push([attempt, delayMs]);
  });
  return { ...policy, withheld, retries };
}

/** Fails safely, with something else begun. That ends later, and may have written. */
const beside = (kind, endsAfterMs, wrote) =>
  jest.fn(() => {
    const step = new Step(currentLedger(), { seen: 'a sibling' }, kind);
    setTimeout(() => {
      if (wrote) step.wrote();
      step.end();
    }, endsAfterMs);
    return Promise.reject(refused());
  });

const noting = (hazard) => jest.fn(() => Promise.reject(currentLedger().note(hazard) ?? refused()));

describe('a retry that is withheld', () => {
  it.each([
    ['max-delay', { maxDelay: 999 }, {}, answer({ 'retry-after': '1' })],
    ['deadline', {}, { timeout: { total: 100 } }, refused],
    ['budget', { budget: { reserve: 0, ratio: 0 } }, {}, refused],
  ])('for %s says so, and is not made by an enclosing one', async (reason, retry, others, makeError) => {
    const [inner, outer, work] = [
      retrying(retry, { idempotent: true, ...others }),
      retrying({}, { idempotent: true }),
      failing(makeError),
    ];
    watch(outer.execute(() => inner.execute(work)));
    await advance(5_000);
    expect(work).toHaveBeenCalledTimes(1);
    expect([inner.withheld, outer.withheld]).toEqual([[reason], ['already-retried']]);
  });

  it.each([
    ['not-idempotent: a failure after which the work may have been done', () => failing(outage)],
    ['write-begun: an INSERT', () => noting(writeHazard('an INSERT'))],
    ['unseen-wait: a wait that we cannot see', () => noting(gapHazard())],
    ['in-flight: a sibling', () => beside('read', 3_000)],
    ['stream-read', () => failing(), [{ bodyUsed: true }]],
  ])('for %s is left to an idempotent caller', async (reason, makeWork, args = []) => {
    const [inner, work] = [retrying(), makeWork()];
    watch(retrying({}, { idempotent: true }).execute(() => inner.execute(work, { args })));
    await advance(20_000);
    expect(inner.withheld).toEqual([reason, reason, reason]);
  });

  it('after one that was made is not made by an idempotent caller either', async () => {
    const [inner, work] = [retrying(), failing(outage).mockRejectedValueOnce(refused())];
    watch(retrying({}, { idempotent: true }).execute(() => inner.execute(work)));
    await advance(5_000);
    expect([work.mock.calls.length, inner.retries]).toEqual([2, [[1, 100]]]);
  });

  it('is left to a caller by a policy with one attempt', async () => {
    const [inner, work] = [retrying({ maxAttempts: 1 }), failing()];
    watch(retrying().execute(() => inner.execute(work)));
    await advance(5_000);
    expect(work).toHaveBeenCalledTimes(3);
  });

  it('is not told of for an aborted call or a control-flow error, whatever retryOn says', async () => {
    const [policy, leaver] = [retrying({ retryOn: () => true }, { idempotent: true }), new AbortController()];
    watch(policy.execute(hang, leaver));
    watch(policy.execute(failing(() => new Error('bullmq:movedToDelayed'))));
    leaver.abort();
    await advance(5_000);
    expect([policy.retries, policy.withheld]).toEqual([[], []]);
  });

  it.each([
    [500, ['unrecognised']],
    [501, []],
  ])('says whether a bare %i of Nest may hide its cause', async (status, withheld) => {
    class HttpException extends Error {
      getStatus = () => status;
      getResponse = () => 'Failed';
    }
    const policy = retrying({}, { idempotent: true });
    await failureOf(policy.execute(failing(() => Object.assign(new HttpException(), { status }))));
    expect(policy.withheld).toEqual(withheld);
  });
});

describe('work that the failed attempt left running', () => {
  it.each([
    ['ends in the backoff', ['read', 50], {}, 150, []],
    ['ends later', ['read', 420], {}, 500, []],
    ['writes in the backoff', ['write', 50, true], {}, undefined, ['write-begun: a sibling']],
    ['writes later', ['write', 420, true], {}, undefined, ['write-begun: a sibling']],
    ['outlasts two seconds', ['read', 2_200], {}, undefined, ['in-flight: a sibling']],
    [
      'outlasts the deadline',
      ['read', 1_500],
      { timeout: { total: 1_000 } },
      undefined,
      ['in-flight: a sibling'],
    ],
    ['belongs to an idempotent method', ['write', 420], { idempotent: true }, 100, []],
  ])('and that %s decides when it is retried', async (_name, sibling, others, retriedAt, withheld) => {
    const [policy, startedAt] = [retrying({}, others), Date.now()];
    const first = beside(...sibling);
    const call = watch(policy.execute(({ attempt }) => (attempt === 1 ? first() : Date.now() - startedAt)));
    await advance(5_000);
    expect([call.value, call.error?.code, policy.withheld]).toEqual([
      retriedAt,
      retriedAt ? undefined : 'ECONNREFUSED',
      withheld,
    ]);
  });
});

describe('in an app', () => {
  function app(settings = {}) {
    const [runtime, reasons] = [createRuntime(quiet, settings, startWatchers), []];
    runtime.events.subscribe(({ type, reason }) => type === 'retry-withheld' && reasons.push(reason));
    const operationFor = (name) =>
      buildOperation(runtime, inlineSpec({ name, retry: { delay: 100, jitter: 0 } }, 'test'));
    return {
      runtime,
      reasons,
      run: (name, work = failing()) => watch(runFunction(operationFor(name), work)),
    };
  }

  it('one name has a quarter of the calls in retry, and all have the limit', async () => {
    const { runtime, reasons, run } = app({ maxConcurrentRetries: 8 });
    for (const name of 'aaa') run(name);
    await advance();
    expect([snapshotOf(runtime).retrying, reasons]).toEqual([2, ['capacity']]);
    for (const name of 'bbccdde') run(name);
    await advance(150);
    expect([snapshotOf(runtime).retrying, reasons]).toEqual([8, ['capacity', 'capacity']]);
    await advance(1_000);
    run('a');
    await advance();
    expect([snapshotOf(runtime).retrying, reasons.length]).toEqual([1, 2]);
  });

  it.each([
    [0, 0],
    [0.5, 150],
  ])('a backoff scale of %d ends the retries after %i ms', async (scale, ms) => {
    const { runtime, run } = app();
    runtime.stateOf(Retries).backoffScale = scale;
    const call = run('a');
    await advance(ms);
    expect([call.state, jest.getTimerCount()]).toEqual(['rejected', 0]);
  });

  it.each([
    ['shutdown', false],
    ['hang-up', true],
  ])('a %s ends the wait', async (reason, isAwaited) => {
    const { runtime, reasons, run } = app();
    const request = { id: 'r', isAwaited, abandoned: new Flag() };
    const call = runInScope({ request, failures: new FailureLog() }, () => run('a'));
    await advance(10);
    runtime.closing.raise();
    await advance(10);
    request.abandoned.raise();
    await advance();
    expect([call.error.code, reasons]).toEqual(['ECONNREFUSED', [reason]]);
  });
});

it('takes up a new budget', async () => {
  const [policy, work] = [retrying(), failing()];
  policy.configure({ retry: { budget: { reserve: 0, ratio: 0 } } });
  await failureOf(policy.execute(work));
  expect(policy.withheld).toEqual(['budget']);
});

it('throws the first failure when a transaction that it ended refuses the retry', async () => {
  const aborted = Object.assign(new Error('aborted'), {
    code: '25P02',
    severity: 'ERROR',
    routine: 'exec_simple_query',
  });
  const call = watch(retrying().execute(failing(() => aborted).mockRejectedValueOnce(refused())));
  await advance(1_000);
  expect(call.error.code).toBe('ECONNREFUSED');
});
