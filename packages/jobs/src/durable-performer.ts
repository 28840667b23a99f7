import { randomUUID } from 'node:crypto';
import { SystemException, TimeoutException } from '../../core/src/index.js';
import { deriveKey } from '../../core/src/internal.js';
import type { JobHost } from '../../nest/src/internal.js';
import {
  bugEnding,
  type Ending,
  type Performer,
  type Task,
  type TaskFailure,
  UNDO_PREFIX,
  type UnitEnding,
  WAITING,
} from '../../tools/src/internal.js';
import { callbackToken, newSecret, storeResult } from './callback.js';
import type { JobsSettings } from './jobs.options.js';
import type { Journal, UnitState } from './journal.js';
import { keyHistoryOf } from './key-history.js';
import { checkStorable } from './storable.js';
import { reviveFailure, storeFailure } from './stored-failure.js';
import { box, type StoredEnding, type StoredJob, unbox } from './stored-job.js';

type Outcome = UnitEnding | typeof WAITING;

const inDoubt = (error: unknown): TaskFailure => ({
  ok: false,
  error,
  kind: 'system',
  delivery: 'unknown',
  isTransient: false,
  mayRepeat: false,
  isInDoubt: true,
});

/** Runs the units of one job. Each is noted before it starts, so that a run which died is never taken for one that did not begin. */
export class DurablePerformer implements Performer {
  /** When the job should next run, if a unit is waiting. */
  wakeAt = Infinity;
  private readonly run = randomUUID();
  /** The errors behind this run's failures, for the log and `onError`. */
  private readonly liveErrors = new Map<string, unknown>();

  constructor(
    private readonly job: StoredJob,
    private readonly journal: Journal,
    private readonly host: JobHost,
    private readonly settings: JobsSettings,
    /** The app is closing, or another worker may have the job. */
    private readonly mustStop: () => boolean,
  ) {}

  recall(unit: string, task: Task): UnitEnding | undefined {
    const state = this.journal.units.get(unit);
    if (state?.ended) return this.endingOf(unit, state, state.ended.ending, state.ended.order);
    if (
      !state?.openRun ||
      state.openRun === this.run ||
      (task.idempotent && !this.isOutOfTime(state, Date.now()))
    )
      return undefined;
    // Not written down: if that worker was only slow, its own report will still count.
    return this.endingOf(unit, state, this.toStored(inDoubt(workerLost(task))), this.journal.length);
  }

  async perform(unit: string, task: Task, makeArgs: () => readonly unknown[]): Promise<Outcome> {
    const earlier = this.journal.units.get(unit);
    if (earlier?.callbackDueAt !== undefined) return this.awaitCallback(unit, task, earlier.callbackDueAt);
    if (earlier?.postponed && earlier.postponed.until > Date.now())
      return this.waitUntil(earlier.postponed.until);
    if (this.mustStop()) return this.waitUntil(Date.now());

    const badInput = await this.begin(unit, task, earlier ? undefined : makeArgs);
    if (badInput) return this.end(unit, task, badInput);
    const claimedByAnother = this.recall(unit, task);
    if (claimedByAnother) return claimedByAnother;

    const state = this.journal.units.get(unit)!;
    const ending = await task.invoke(this.argsOf(state), {
      isDurable: true,
      idempotencyKey:
        this.job.kind === 'plan' ? deriveKey(this.job.idempotencyKey, unit) : this.job.idempotencyKey,
      keyHistory: keyHistoryOf(this.job, this.journal, unit),
      callbackToken: state.secret && callbackToken(this.job.ticket, state.secret),
    });
    if (!ending.ok) return this.fail(unit, task, state, ending);
    if (task.callbackWithinMs === undefined) return this.end(unit, task, ending);

    const until = Date.now() + task.callbackWithinMs;
    await this.journal.append({ type: 'awaiting', unit, until });
    return this.recall(unit, task) ?? this.waitUntil(until);
  }

  async abandon(unit: string, task: Task): Promise<Outcome | undefined> {
    const state = this.journal.units.get(unit);
    if (!state) return undefined;
    if (state.callbackDueAt !== undefined) return this.awaitCallback(unit, task, state.callbackDueAt);
    if (state.openRun || !state.postponed) return this.end(unit, task, inDoubt(workerLost(task)));
    const { failure } = state.postponed;
    return this.end(unit, task, { ...inDoubt(reviveFailure(failure)), isInDoubt: state.wasInDoubt });
  }

  /** A step's input is made once and kept, so that every round, and its undoing, gets the same. */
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
      checkStorable(args ?? [], this.settings.maxBytes * (unit.startsWith(UNDO_PREFIX) ? 3 : 1), task.name);
    } catch (error) {
      [args, badInput] = [[], bugEnding(error)];
    }
    const secret = makeArgs && task.callbackWithinMs !== undefined ? newSecret() : undefined;
    await this.journal.append({
      type: 'began',
      unit,
      run: this.run,
      at: Date.now(),
      args: args && box(args),
      secret,
      keysByPayload: true,
    });
    return badInput;
  }

  private async fail(unit: string, task: Task, state: UnitState, failure: TaskFailure): Promise<Outcome> {
    const { delay, maxDelay } = this.settings.retry;
    // A little later at random, so that the jobs of one outage do not all return together.
    const backoff = Math.min(maxDelay, delay * 2 ** state.rounds * (1 + Math.random() / 10));
    const until = Math.ceil(Date.now() + Math.max(backoff, failure.retryAfterMs ?? 0));
    if (!failure.isTransient || !failure.mayRepeat || this.isOutOfTime(state, until)) {
      return this.end(unit, task, {
        ...failure,
        isInDoubt: failure.isInDoubt || (state.wasInDoubt && failure.kind !== 'business'),
      });
    }

    const stored = storeFailure(failure.error, this.host, failure);
    await this.journal.append({
      type: 'postponed',
      unit,
      until,
      failure: stored,
      isInDoubt: failure.isInDoubt,
    });
    return this.recall(unit, task) ?? this.waitUntil(until);
  }

  private async awaitCallback(unit: string, task: Task, dueAt: number): Promise<Outcome> {
    if (Date.now() < dueAt) return this.waitUntil(dueAt);
    return this.end(
      unit,
      task,
      inDoubt(new TimeoutException('CALLBACK_TIMEOUT', `No callback for ${task.name} came in time`)),
    );
  }

  private async end(unit: string, task: Task, ending: Ending): Promise<UnitEnding> {
    if (!ending.ok) this.liveErrors.set(unit, ending.error);
    await this.journal.append({ type: 'ended', unit, ending: this.toStored(ending) });
    return this.recall(unit, task)!;
  }

  private toStored(ending: Ending): StoredEnding {
    if (ending.ok) return storeResult(ending.result, this.host, this.settings.maxBytes);
    return { failure: storeFailure(ending.error, this.host, ending), isInDoubt: ending.isInDoubt };
  }

  /** Always from the stored form, so that later steps see the same whether or not the worker was restarted. */
  private endingOf(unit: string, state: UnitState, stored: StoredEnding, order: number): UnitEnding {
    const args = this.argsOf(state);
    if (!('failure' in stored)) return { ok: true, result: structuredClone(stored.result), args, order };
    const { failure, isInDoubt } = stored;
    const error = reviveFailure(failure, this.liveErrors.get(unit));
    return {
      ok: false,
      error,
      kind: failure.kind,
      delivery: failure.delivery,
      isTransient: false,
      mayRepeat: false,
      isInDoubt,
      args,
      order,
    };
  }

  private argsOf(state: UnitState): unknown[] {
    return unbox(JSON.parse(JSON.stringify(state.args ?? this.job.args)) as StoredJob['args']);
  }

  private isOutOfTime({ since }: UnitState, at: number): boolean {
    return at - since > this.settings.retry.for;
  }

  private waitUntil(at: number): typeof WAITING {
    this.wakeAt = Math.min(this.wakeAt, at);
    return WAITING;
  }
}

function workerLost({ name }: Task): SystemException {
  return new SystemException(
    'WORKER_LOST',
    `The worker died while it ran ${name}, which may have been done`,
    { delivery: 'unknown' },
  );
}
