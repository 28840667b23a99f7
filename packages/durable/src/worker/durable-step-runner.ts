import { randomUUID } from 'node:crypto';
import { TimeoutException } from '../../../errors/src/index.js';
import { deriveKey } from '../../../ledger/src/internal.js';
import { callbackToken } from '../journal/callback.js';
import type { Journal } from '../journal/journal.js';
import { keysOf } from '../journal/key-history.js';
import { argsOf, type StepState } from '../journal/step-state.js';
import { storeFailure } from '../journal/stored-failure.js';
import { CALL_STEP, type StepEnding, type StepRunner, WAITING } from '../steps/step-runner.js';
import type { Ending, Task, TaskFailure } from '../steps/task.js';
import { noteOwnerOf } from '../store/job-notes.js';
import type { ClaimedJob } from '../store/job-store.js';
import type { StoredJob } from '../store/stored-job.js';
import { cancellation, type JobLease } from './job-lease.js';
import type { JobWorker } from './job-worker.js';
import { PendingEnding } from './pending-ending.js';
import { Progress } from './progress.js';
import { warnIfLong } from './running-calls.js';
import { beginningOf, withdrawBeginning } from './step-beginning.js';
import { StepEndings } from './step-endings.js';
import { storeEnding } from './store-ending.js';
import {
  inDoubt,
  isOutOfTime,
  latestFailure,
  nextCheckAt,
  retryOf,
  stillRunning,
  waitAfter,
} from './tries.js';

type Outcome = StepEnding | typeof WAITING;

/** Runs the steps of one job. Each is recorded before it starts, so that a run which died is never taken for one that did not begin. */
export class DurableStepRunner implements StepRunner {
  /** When the job should next run, if a step is waiting. */
  wakeAt: number;
  readonly progress: Progress;
  readonly pendingEnding: PendingEnding;
  private readonly job: StoredJob;
  private readonly runId = randomUUID();
  private readonly endings: StepEndings;
  private stepsInProgress = 0;

  constructor(
    private readonly claimed: ClaimedJob,
    private readonly journal: Journal,
    private readonly worker: JobWorker,
    private readonly lease: JobLease,
  ) {
    this.job = claimed.data;
    this.wakeAt = this.deadline > Date.now() ? this.deadline : Infinity;
    this.progress = new Progress(claimed, worker.connection.onError);
    this.pendingEnding = new PendingEnding(claimed, journal);
    this.endings = new StepEndings(this.job, this.runId, journal, this.pendingEnding, worker);
  }

  get isCancelled(): boolean {
    return this.journal.isCancelled;
  }

  get isUndoing(): boolean {
    return this.journal.isUndoing;
  }

  get isPastDeadline(): boolean {
    return this.journal.hasExpired || Date.now() >= this.deadline;
  }

  get hasExpired(): boolean {
    return this.journal.hasExpired;
  }

  get hasLostWorkerReported(): boolean {
    return this.endings.hasLostWorkerReported;
  }

  private get deadline(): number {
    return this.journal.wasResumedByPerson ? Infinity : (this.job.deadline ?? Infinity);
  }

  async expire(): Promise<void> {
    await this.pendingEnding.flush();
    if (!this.journal.hasExpired) await this.journal.append({ type: 'expired' });
  }

  recall(stepId: string, task: Task): StepEnding | undefined {
    return this.endings.recall(stepId, task);
  }

  async run(stepId: string, task: Task, makeArgs: () => readonly unknown[]): Promise<Outcome> {
    this.stepsInProgress += 1;
    try {
      return await this.runStep(stepId, task, makeArgs);
    } finally {
      this.stepsInProgress -= 1;
    }
  }

  async abandon(stepId: string, task: Task): Promise<Outcome | undefined> {
    const state = this.journal.steps.get(stepId);
    if (!state) return undefined;
    if (state.callbackDueAt !== undefined) {
      // A plan must know what became of the step before it can undo it.
      if (stepId !== CALL_STEP) return this.awaitCallback(stepId, task, state.callbackDueAt);
      return this.endings.end(stepId, task, { ...inDoubt(cancellation()), isInDoubt: false });
    }
    if (state.postponed) this.worker.pacer.giveBack(state.postponed);
    return this.endings.end(stepId, task, latestFailure(task, state));
  }

  private async runStep(stepId: string, task: Task, makeArgs: () => readonly unknown[]): Promise<Outcome> {
    const earlier = this.journal.steps.get(stepId);
    if (earlier?.callbackDueAt !== undefined) return this.awaitCallback(stepId, task, earlier.callbackDueAt);
    if (earlier?.postponed && !this.worker.pacer.admits(earlier.postponed))
      return this.waitUntil(earlier.postponed.until);
    if (!this.worker.mayStartStepOf(this.job) || this.lease.loss()) return this.waitUntil(Date.now());

    const running = this.worker.runningCalls.blocking(this.job, stepId);
    const isOverdue = running && isOutOfTime(running, Date.now(), retryOf(task, this.worker));
    // A replay came before the first run's end, so whoever checked could not know whether that run does the work.
    const isReplayedTooEarly = running?.stepId === stepId && !task.idempotent;
    if (running && !isOverdue && !isReplayedTooEarly) return this.awaitEarlierRun(task, running.since);

    const { entry, badInput } = beginningOf({
      stepId,
      task,
      runId: this.runId,
      makeArgs: this.job.kind === 'plan' && !earlier ? makeArgs : undefined,
      hasSecret: earlier?.secret !== undefined,
      maxBytes: this.worker.settings.maxBytes,
    });
    const isHeld = await this.pendingEnding.append(entry);
    const state = this.journal.steps.get(stepId);
    // A cancellation was noted first, or the claim was lost, so the journal did not take this run's beginning.
    if (!isHeld || (!state?.openRun && !state?.ended)) return this.waitUntil(Date.now());
    if (badInput) return this.endings.end(stepId, task, badInput);
    const claimedByAnother = this.recall(stepId, task);
    if (claimedByAnother) return claimedByAnother;
    if (running)
      return this.endings.end(
        stepId,
        task,
        inDoubt(stillRunning(task)),
        isOverdue ? 'out-of-time' : undefined,
      );
    if (this.lease.loss()) {
      await withdrawBeginning(this.claimed, this.journal, stepId, this.lease.loss(), this.worker.host);
      return this.waitUntil(Date.now());
    }
    const ending = await this.worker.runningCalls.track(this.job, stepId, () =>
      this.invoke(stepId, task, state),
    );
    if (!ending.ok) return this.fail(stepId, task, state, ending);
    if (task.callbackWithinMs === undefined) return this.succeed(stepId, task, state, ending);

    const until = Date.now() + task.callbackWithinMs;
    await this.journal.append({ type: 'awaiting', unit: stepId, until });
    return this.recall(stepId, task) ?? this.waitUntil(until);
  }

  private invoke(stepId: string, task: Task, state: StepState): Promise<Ending> {
    return task.invoke(argsOf(this.job, state), {
      signal: this.lease.signalFor(stepId),
      onProgress: (value) => this.progress.report(value),
      onLateResult: (result) =>
        void this.reportLate(stepId, task, result).catch(this.worker.connection.onError),
      isDurable: true,
      idempotencyKey:
        this.job.kind === 'plan' ? deriveKey(this.job.idempotencyKey, stepId) : this.job.idempotencyKey,
      keys: keysOf(this.job, this.journal, stepId),
      noteOwner: noteOwnerOf(this.job, stepId, this.worker.settings),
      callbackToken: state.secret && callbackToken(this.job.ticket, state.secret),
    });
  }

  private succeed(
    stepId: string,
    task: Task,
    state: StepState,
    success: Ending,
  ): StepEnding | Promise<StepEnding> {
    // With no step beside it, the plan's next entry follows at once.
    const isNextEntryDue = this.job.kind === 'plan' && this.stepsInProgress === 1;
    // The first ending wins, so only one that has no rival may be used before it is stored.
    const mayHaveRival = state.wasInDoubt || state.ended || this.journal.wasReplayed || this.lease.loss();
    if (!isNextEntryDue || mayHaveRival) return this.endings.end(stepId, task, success);
    return this.endings.hold(stepId, state, success);
  }

  private async fail(stepId: string, task: Task, state: StepState, failure: TaskFailure): Promise<Outcome> {
    const { interruption } = this.lease;
    const isInterrupted = (failure.kind === 'cancelled' && interruption !== undefined) || undefined;
    // The next worker decides, and this one's call may yet end well.
    if (isInterrupted && interruption === 'lost') return this.waitUntil(Date.now());

    if (!failure.mayRepeat || !(failure.isTransient || isInterrupted))
      return this.endings.end(stepId, task, failure);

    const wait = isInterrupted ? { until: Date.now() } : waitAfter(task, state, failure, this.worker);
    if ('gaveUp' in wait) return this.endings.end(stepId, task, failure, wait.gaveUp);
    await this.journal.append({
      type: 'postponed',
      unit: stepId,
      ...wait,
      failure: storeFailure(failure.error, this.worker.host, failure),
      isInDoubt: failure.isInDoubt,
      isInterrupted: isInterrupted || failure.isRefused || undefined,
    });
    return this.recall(stepId, task) ?? this.waitUntil(wait.until);
  }

  /** The call outlived this worker's lock, and succeeded all the same. */
  private async reportLate(stepId: string, task: Task, result: unknown): Promise<void> {
    if (this.lease.interruption !== 'lost' || task.callbackWithinMs !== undefined) return;
    await this.pendingEnding.write({
      type: 'ended',
      unit: stepId,
      ending: storeEnding({ ok: true, result }, this.worker),
    });
  }

  private awaitEarlierRun(task: Task, since: number): typeof WAITING {
    warnIfLong(this.worker.host, task, since);
    return this.waitUntil(nextCheckAt(since, retryOf(task, this.worker)));
  }

  private async awaitCallback(stepId: string, task: Task, dueAt: number): Promise<Outcome> {
    if (Date.now() < dueAt) return this.waitUntil(dueAt);
    const error = new TimeoutException('CALLBACK_TIMEOUT', `No callback for ${task.name} came in time`);
    return this.endings.end(stepId, task, inDoubt(error));
  }

  private waitUntil(at: number): typeof WAITING {
    this.wakeAt = Math.min(this.wakeAt, at);
    return WAITING;
  }
}
