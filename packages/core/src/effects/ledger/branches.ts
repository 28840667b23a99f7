import { classifyFully } from '../../../../errors/src/internal.js';
import { processWide, startTimer } from '../../../../platform/src/internal.js';
import { gapHazard, type StepName } from './hazard.js';
import type { Ledger } from './ledger.js';
import { isAppsWord } from './proof.js';
import type { Waits } from './waits.js';

/** The loser of a race is usually a timer, which may never fire. This is just under a retry's wait for work in flight. */
const RACE_LOSER_WAIT_MS = 1_900;

const detachedPromises = processWide('detached-promises', () => new WeakSet<object>());

/** The promise stands for work that does no harm twice, so no retry waits for it as a branch. */
export function markDetached<Result extends object>(promise: Result): Result {
  detachedPromises.add(promise);
  return promise;
}

export const isDetached = (input: unknown): boolean => detachedPromises.has(input as object);

/** How a branch rejected. */
export interface Rejection {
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
    private readonly waits: Waits,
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
  get waitsWhilePending(): Waits | undefined {
    return this.pending.size > 0 ? this.waits : undefined;
  }

  add(branch: StepName): void {
    if (this.pending.size === 0) this.ledger.beginBranches(this);
    this.pending.add(branch);
  }

  /** Returns false if the branch had waited for something that we cannot see. */
  settle(branch: StepName, rejection?: Rejection): boolean {
    if (!this.pending.has(branch)) return true;
    const { isExplained, followsGap } = this.waits.currentTurn();
    const isSeen = isExplained && !followsGap;
    if (!isSeen) this.noteGap(branch, rejection);
    this.forget(branch);
    return isSeen;
  }

  forget(branch: StepName): void {
    if (!this.pending.delete(branch) || this.pending.size > 0) return;
    this.ledger.endBranches();
    if (!this.ledger.waits) this.waits.stop();
  }

  /** The method no longer waits for these, and they get a moment to show what they do. */
  forgetLater(losers: readonly StepName[]): void {
    if (!losers.some((branch) => this.pending.has(branch))) return;
    startTimer(RACE_LOSER_WAIT_MS, () => losers.forEach((branch) => this.forget(branch)), false);
  }

  /** The app's own exception can speak for a wait that ended in a failure, but not for one that ended well. */
  private noteGap(branch: StepName, rejection: Rejection | undefined): void {
    if (rejection && this.ledger.waits) this.waits.noteGapIn(branch);
    else if (!rejection || !isAppsWord(rejection.error, classifyFully(rejection.error)))
      this.ledger.note(gapHazard(undefined, undefined, branch));
  }
}
