import type { GaveUp, StoredEnding } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import { argsOf, type StepState } from '../journal/step-state.js';
import { reviveEnding } from '../journal/stored-failure.js';
import type { StepEnding } from '../steps/step-runner.js';
import type { Ending, Task } from '../steps/task.js';
import type { StoredJob } from '../store/stored-job.js';
import type { JobWorker } from './job-worker.js';
import type { PendingEnding } from './pending-ending.js';
import { storeEnding } from './store-ending.js';
import { latestFailure, mayContinue, retryOf } from './tries.js';

/** Records how the steps of one job end, and reads that back from its journal. */
export class StepEndings {
  /** The errors behind this run's failures, for the log and `onError`. */
  private readonly liveErrors = new Map<string, unknown>();
  private readonly presumedLost = new Set<StepState>();

  constructor(
    private readonly job: StoredJob,
    private readonly runId: string,
    private readonly journal: Journal,
    private readonly pendingEnding: PendingEnding,
    private readonly worker: JobWorker,
  ) {}

  get hasLostWorkerReported(): boolean {
    return [...this.presumedLost].some(({ openRun }) => openRun === undefined);
  }

  /** Returns nothing for a step that may still run. */
  recall(stepId: string, task: Task): StepEnding | undefined {
    const state = this.journal.steps.get(stepId);
    if (state?.ended) return this.endingOf(stepId, state, state.ended.ending, state.ended.order);
    if (!state || state.openRun === this.runId || mayContinue(task, state, retryOf(task, this.worker)))
      return undefined;
    // Not written down: if that worker was only slow, its own report will still count.
    if (state.openRun) this.presumedLost.add(state);
    const stored = storeEnding(latestFailure(task, state), this.worker);
    return this.endingOf(stepId, state, stored, this.journal.length);
  }

  /** Ends a step with a success that is stored together with the journal's next entry. */
  hold(stepId: string, state: StepState, success: Ending): StepEnding {
    const ending = storeEnding(success, this.worker);
    this.pendingEnding.hold({ type: 'ended', unit: stepId, ending });
    return this.endingOf(stepId, state, ending, this.journal.length);
  }

  async end(stepId: string, task: Task, ending: Ending, gaveUp?: GaveUp): Promise<StepEnding> {
    if (!ending.ok) this.liveErrors.set(stepId, ending.error);
    const stored = Object.assign(storeEnding(ending, this.worker), gaveUp && { gaveUp });
    await this.pendingEnding.write({ type: 'ended', unit: stepId, ending: stored });
    return this.recall(stepId, task)!;
  }

  /** A run always works from the stored form, so that later steps see the same whether or not the worker was restarted. */
  private endingOf(stepId: string, state: StepState, stored: StoredEnding, order: number): StepEnding {
    return { args: argsOf(this.job, state), order, ...reviveEnding(stored, this.liveErrors.get(stepId)) };
  }
}
