import { randomUUID } from 'node:crypto';
import { TimeoutException } from '../../../core/src/index.js';
import { deriveKey } from '../../../ledger/src/internal.js';
import {
  bugEnding,
  CALL_UNIT,
  type Ending,
  type Performer,
  type Task,
  type TaskFailure,
  UNDO_PREFIX,
  type UnitEnding,
  WAITING,
} from '../../../tools/src/internal.js';
import { callbackToken, newSecret, storeResult } from '../journal/callback.js';
import type { Journal } from '../journal/journal.js';
import { keyHistoryOf } from '../journal/key-history.js';
import { argsOf, reviveEnding } from '../journal/revive.js';
import { checkStorable } from '../journal/storable.js';
import { storeFailure } from '../journal/stored-failure.js';
import { box, type GaveUp, type StoredEnding, type StoredJob } from '../journal/stored-job.js';
import type { UnitState } from '../journal/unit-state.js';
import { inDoubt, latestFailure, stillRunning } from './in-doubt.js';
import { cancellation, type JobLease } from './job-lease.js';
import { isOutOfTime, mayGoOn, nextCheckAt, nextTryAt, reasonToGiveUp } from './tries.js';
import type { WorkerContext } from './worker-context.js';

type Outcome = UnitEnding | typeof WAITING;

const QUIET_WAIT_MS = 60_000;

/** What the job's run gives to the units that it runs. */
export interface RunServices {
  readonly lease: JobLease;
  readonly onProgress: (value: unknown) => void;
  revive(): Promise<void>;
}

/** Runs the units of one job. Each is noted before it starts, so that a run which died is never taken for one that did not begin. */
export class DurablePerformer implements Performer {
  /** When the job should next run, if a unit is waiting. */
  wakeAt = Infinity;
  private readonly run = randomUUID();
  /** The errors behind this run's failures, for the log and `onError`. */
  private readonly liveErrors = new Map<string, unknown>();

  private readonly presumedLost = new Set<UnitState>();

  constructor(
    private readonly job: StoredJob,
    private readonly journal: Journal,
    private readonly worker: WorkerContext,
    private readonly services: RunServices,
  ) {}

  get isCancelled(): boolean {
    return this.journal.isCancelled;
  }

  get isUndoing(): boolean {
    return this.journal.isUndoing;
  }

  get hasHeardFromLostWorker(): boolean {
    return [...this.presumedLost].some(({ openRun }) => openRun === undefined);
  }

  recall(unit: string, task: Task): UnitEnding | undefined {
    const state = this.journal.units.get(unit);
    if (state?.ended) return this.endingOf(unit, state, state.ended.ending, state.ended.order);
    if (!state || state.openRun === this.run || mayGoOn(task, state, this.worker.settings.retry))
      return undefined;
    // Not written down: if that worker was only slow, its own report will still count.
    if (state.openRun) this.presumedLost.add(state);
    return this.endingOf(unit, state, this.toStored(latestFailure(task, state)), this.journal.length);
  }

  async perform(unit: string, task: Task, makeArgs: () => readonly unknown[]): Promise<Outcome> {
    const earlier = this.journal.units.get(unit);
    if (earlier?.callbackDueAt !== undefined) return this.awaitCallback(unit, task, earlier.callbackDueAt);
    if (earlier?.postponed && earlier.postponed.until > Date.now())
      return this.waitUntil(earlier.postponed.until);
    if (this.worker.isStopping || this.services.lease.loss()) return this.waitUntil(Date.now());

    const running = this.worker.runningCalls.blocking(this.job, unit);
    const isOverdue = running && isOutOfTime(running, Date.now(), this.worker.settings.retry);
    // A replay came before the first run's end, so whoever checked could not know whether that run does the work.
    const isReplayedTooEarly = running?.unit === unit && !task.idempotent;
    if (running && !isOverdue && !isReplayedTooEarly) return this.awaitEarlierRun(task, running.since);

    const badInput = await this.begin(unit, task, earlier ? undefined : makeArgs);
    const state = this.journal.units.get(unit);
    // A cancellation was noted first, so the journal did not take this run's beginning.
    if (!state?.openRun && !state?.ended) return this.waitUntil(Date.now());
    if (badInput) return this.end(unit, task, badInput);
    const claimedByAnother = this.recall(unit, task);
    if (claimedByAnother) return claimedByAnother;
    if (running)
      return this.end(unit, task, inDoubt(stillRunning(task)), isOverdue ? 'out-of-time' : undefined);

    const ending = await this.worker.runningCalls.track(this.job, unit, () => this.invoke(unit, task, state));
    if (!ending.ok) return this.fail(unit, task, state, ending);
    if (task.callbackWithinMs === undefined) return this.end(unit, task, ending);

    const until = Date.now() + task.callbackWithinMs;
    await this.journal.append({ type: 'awaiting', unit, until });
    return this.recall(unit, task) ?? this.waitUntil(until);
  }

  async abandon(unit: string, task: Task): Promise<Outcome | undefined> {
    const state = this.journal.units.get(unit);
    if (!state) return undefined;
    if (state.callbackDueAt !== undefined) {
      // A plan must know what became of the step before it can undo it.
      if (unit !== CALL_UNIT) return this.awaitCallback(unit, task, state.callbackDueAt);
      return this.end(unit, task, {
        ...inDoubt(cancellation()),
        isInDoubt: false,
      });
    }
    return this.end(unit, task, latestFailure(task, state));
  }

  private invoke(unit: string, task: Task, state: UnitState): Promise<Ending> {
    return task.invoke(argsOf(this.job, state), {
      signal: this.services.lease.signalFor(unit),
      onProgress: this.services.onProgress,
      onLateResult: (result) => void this.reportLate(unit, task, result).catch(this.worker.onError),
      isDurable: true,
      idempotencyKey:
        this.job.kind === 'plan' ? deriveKey(this.job.idempotencyKey, unit) : this.job.idempotencyKey,
      keyHistory: keyHistoryOf(this.job, this.journal, unit),
      callbackToken: state.secret && callbackToken(this.job.ticket, state.secret),
    });
  }

  /** A step's input is made once and kept, so that every try, and its undoing, gets the same. */
  private async begin(
    unit: string,
    task: Task,
    makeArgs: (() => readonly unknown[]) | undefined,
  ): Promise<TaskFailure | undefined> {
    let args: readonly unknown[] | undefined;
    let badInput: TaskFailure | undefined;
    try {
      args = this.job.kind === 'plan' ? makeArgs?.() : undefined;
      // An undoing holds both an input and a result.
      checkStorable(
        args ?? [],
        this.worker.settings.maxBytes * (unit.startsWith(UNDO_PREFIX) ? 3 : 1),
        task.name,
      );
    } catch (error) {
      [args, badInput] = [[], bugEnding(error)];
    }
    const needsSecret = task.callbackWithinMs !== undefined && !this.journal.units.get(unit)?.secret;
    await this.journal.append({
      type: 'began',
      unit,
      run: this.run,
      at: Date.now(),
      args: args && box(args),
      secret: needsSecret ? newSecret() : undefined,
      keysByPayload: true,
      tool: task.name,
      compensate: task.compensate,
      idempotent: task.idempotent,
    });
    return badInput;
  }

  private async fail(unit: string, task: Task, state: UnitState, failure: TaskFailure): Promise<Outcome> {
    const { retry } = this.worker.settings;
    const { interruption } = this.services.lease;
    const isInterrupted = (failure.kind === 'cancelled' && interruption !== undefined) || undefined;
    // The next worker decides, and this one's call may yet end well.
    if (isInterrupted && interruption === 'lost') return this.waitUntil(Date.now());

    const until = isInterrupted ? Date.now() : nextTryAt(state, failure, retry);
    const isWorthAnother = failure.mayRepeat && (failure.isTransient || isInterrupted);
    const gaveUp =
      isWorthAnother && !isInterrupted ? reasonToGiveUp(task, state, failure, until, retry) : undefined;
    if (!isWorthAnother || gaveUp) return this.end(unit, task, failure, gaveUp);
    const stored = storeFailure(failure.error, this.worker.host, failure);
    await this.journal.append({
      type: 'postponed',
      unit,
      until,
      failure: stored,
      isInDoubt: failure.isInDoubt,
      isInterrupted: isInterrupted || failure.isRefused || undefined,
    });
    return this.recall(unit, task) ?? this.waitUntil(until);
  }

  /** The call outlived this worker's lock, and succeeded all the same. */
  private async reportLate(unit: string, task: Task, result: unknown): Promise<void> {
    if (this.services.lease.interruption !== 'lost' || task.callbackWithinMs !== undefined) return;
    await this.journal.append({ type: 'ended', unit, ending: this.toStored({ ok: true, result }) });
    await this.services.revive();
  }

  private awaitEarlierRun({ name }: Task, since: number): typeof WAITING {
    const { host, settings } = this.worker;
    if (Date.now() - since > QUIET_WAIT_MS) {
      host.runtime.warnings.everyMinute(
        'earlier run',
        () =>
          `A job waits to run ${name}, since a call of it that was given up is still running. ` +
          'Pass currentCall().signal to its clients, so that it stops.',
      );
    }
    return this.waitUntil(nextCheckAt(since, settings.retry));
  }

  private async awaitCallback(unit: string, task: Task, dueAt: number): Promise<Outcome> {
    if (Date.now() < dueAt) return this.waitUntil(dueAt);
    return this.end(
      unit,
      task,
      inDoubt(new TimeoutException('CALLBACK_TIMEOUT', `No callback for ${task.name} came in time`)),
    );
  }

  private async end(unit: string, task: Task, ending: Ending, gaveUp?: GaveUp): Promise<UnitEnding> {
    if (!ending.ok) this.liveErrors.set(unit, ending.error);
    await this.journal.append({
      type: 'ended',
      unit,
      ending: { ...this.toStored(ending), ...(gaveUp && { gaveUp }) },
    });
    // Another worker may have made the job a dead letter while this one was stalled.
    await this.services.revive();
    return this.recall(unit, task)!;
  }

  private toStored(ending: Ending): StoredEnding {
    if (ending.ok) return storeResult(ending.result, this.worker.host, this.worker.settings.maxBytes);
    return { failure: storeFailure(ending.error, this.worker.host, ending), isInDoubt: ending.isInDoubt };
  }

  private endingOf(unit: string, state: UnitState, stored: StoredEnding, order: number): UnitEnding {
    return { ...reviveEnding(stored, this.liveErrors.get(unit)), args: argsOf(this.job, state), order };
  }

  private waitUntil(at: number): typeof WAITING {
    this.wakeAt = Math.min(this.wakeAt, at);
    return WAITING;
  }
}
