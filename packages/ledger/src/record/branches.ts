import { classifyFully } from '../../../errors/src/internal.js';
import { processWide } from '../../../platform/src/internal.js';
import { gapHazard, type StepName } from './hazard.js';
import type { Ledger } from './ledger.js';
import { declaresSafeToRetry } from './proof.js';
import type { WaitTracker } from './wait-tracker.js';

const detachedPromises = processWide('detached-promises', () => new WeakSet<object>());

/** The promise stands for work that does no harm twice, so no retry waits for it as a branch. */
export function markDetached<Result extends object>(promise: Result): Result {
  detachedPromises.add(promise);
  return promise;
}

export const isDetached = (input: unknown): boolean => detachedPromises.has(input as object);

/** How a branch rejected. */
interface Rejection {
  readonly error: unknown;
}

/**
 * The pending inputs of `Promise.all` and its kin, in one run of a method. Each is in flight, since it may yet write.
 * One that settles in a turn which no step of the run explains had waited for something that we cannot see.
 */
export class Branches implements StepName {
  private readonly pending = new Set<StepName>();

  constructor(
    private readonly ledger: Ledger,
    private readonly waits: WaitTracker,
  ) {}

  get firstPending(): StepName | undefined {
    return this.pending.values().next().value;
  }

  get seen(): string {
    return this.firstPending?.seen ?? 'a branch';
  }

  get target(): string | undefined {
    return this.firstPending?.target;
  }

  /** The steps of a branch that outlives its method still explain its turns. */
  get waitsWhilePending(): WaitTracker | undefined {
    return this.pending.size > 0 ? this.waits : undefined;
  }

  add(branch: StepName): void {
    if (this.pending.size === 0) this.ledger.beginBranches(this);
    this.pending.add(branch);
  }

  settle(branch: StepName, rejection?: Rejection): void {
    const { isExplained, followsGap } = this.waits.currentTurn();
    if (!isExplained || followsGap) this.noteGap(branch, rejection);
    if (!this.pending.delete(branch) || this.pending.size > 0) return;
    this.ledger.endBranches();
    if (!this.ledger.waits) this.waits.stop();
  }

  /** The app's exception can declare a failed wait safe to repeat, but not one that succeeded. */
  private noteGap(branch: StepName, rejection: Rejection | undefined): void {
    if (rejection && this.ledger.waits) this.waits.noteGapIn(branch);
    else if (!rejection || !declaresSafeToRetry(rejection.error, classifyFully(rejection.error)))
      this.ledger.note(gapHazard(undefined, undefined, branch));
  }
}
