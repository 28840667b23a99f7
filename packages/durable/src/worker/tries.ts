import { SystemException, TimeoutException } from '../../../errors/src/index.js';
import { exponentialDelay, withJitter } from '../../../platform/src/internal.js';
import type { EntryOf, GaveUp } from '../journal/entry.js';
import type { StepState } from '../journal/step-state.js';
import { reviveFailure } from '../journal/stored-failure.js';
import type { JobsSettings } from '../options/jobs.options.js';
import { finalFailure, type Task, type TaskFailure } from '../steps/task.js';
import type { Pacer } from './pacer.js';

type RetrySettings = JobsSettings['retry'];
type Wait = Pick<EntryOf<'postponed'>, 'until' | 'turn' | 'excusedMs'>;

/** A method may need more of a nested limit than one turn gives. It then backs off, so that it does not use up the limit. */
const MAX_NESTED_TURNS = 200;

/** The queue's settings, under the tool's own. */
export function retryOf({ queue }: Task, { settings: { retry } }: { settings: JobsSettings }): RetrySettings {
  const own = queue?.retry;
  if (!own) return retry;
  const { delay = retry.delay, maxDelay = Math.max(retry.maxDelay, delay) } = own;
  return { delay, maxDelay, for: own.for ?? retry.for };
}

/** The wait before a failed step is tried again, or why it is not. */
export function waitAfter(
  task: Task,
  state: StepState,
  failure: TaskFailure,
  worker: { settings: JobsSettings; pacer: Pacer },
): Wait | { readonly gaveUp: GaveUp } {
  const retry = retryOf(task, worker);
  if (!failure.isRefused && state.tries + 1 >= (task.queue?.maxTries ?? Infinity))
    return { gaveUp: 'max-tries' };
  const limit = failure.limit?.isOwn || state.turns < MAX_NESTED_TURNS ? failure.limit : undefined;
  const wait = limit
    ? worker.pacer.nextTurn(limit, state.turns > 0)
    : { until: nextTryAt(state, failure, retry) };
  // After a try in doubt the time still counts, since the other side keeps an idempotency key only so long.
  if (limit?.isOwn && !state.wasInDoubt) return { ...wait, excusedMs: wait.until - Date.now() };
  return isOutOfTime(state, wait.until, retry) ? { gaveUp: 'out-of-time' } : wait;
}

function nextTryAt(
  { tries, since }: StepState,
  { retryAfterMs = 0, isRefused }: TaskFailure,
  { delay, maxDelay }: RetrySettings,
): number {
  const doubled = exponentialDelay(delay, tries + 1);
  // Later at random, so that the jobs of one outage do not all return together. Refused jobs spread widely and
  // slow down gently, since a bulkhead or a circuit's probe lets only a few of them through at a time.
  const backoff = isRefused
    ? withJitter(Math.max(doubled, (Date.now() - since) / 8), maxDelay, { above: 1 })
    : withJitter(doubled, maxDelay, { above: 0.1 });
  return Math.ceil(Date.now() + Math.max(backoff, retryAfterMs));
}

/** When to look again at a job that has been unable to start since then. */
export function nextCheckAt(since: number, { delay }: RetrySettings): number {
  return Math.ceil(Date.now() + Math.max(delay, (Date.now() - since) / 20));
}

/** Whether a step that an earlier run left unfinished may be tried again, or wait for its callback. */
export function mayContinue(task: Task, state: StepState, retry: RetrySettings): boolean {
  // A deploy may have changed `idempotent`, and a repeat is safe only if both runs are.
  const isRepeatable = task.idempotent && state.idempotent !== false;
  if (state.openRun) return isRepeatable && !isOutOfTime(state, Date.now(), retry);
  return isRepeatable || !state.wasInDoubt || state.callbackDueAt !== undefined;
}

export function isOutOfTime({ since }: Pick<StepState, 'since'>, at: number, retry: RetrySettings): boolean {
  return at - since > retry.for;
}

export const inDoubt = (error: unknown): TaskFailure =>
  finalFailure({ error, kind: 'system', delivery: 'unknown', isInDoubt: true });

export function stillRunning({ name }: Task): TimeoutException {
  return new TimeoutException(
    'TIMEOUT',
    `${name} could not start, since an earlier run of its work has not ended`,
  );
}

/** How a step ends if it is not tried again. */
export function latestFailure(task: Task, { openRun, postponed, wasInDoubt }: StepState): TaskFailure {
  if (!openRun && postponed) return { ...inDoubt(reviveFailure(postponed.failure)), isInDoubt: wasInDoubt };
  const error = workerLost(`The worker died while it ran ${task.name}, which may have been done`);
  return { ...inDoubt(error), isInDoubt: openRun !== undefined || wasInDoubt };
}

export const workerLost = (message: string): SystemException =>
  new SystemException('WORKER_LOST', message, { delivery: 'unknown' });
