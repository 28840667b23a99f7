import { withoutStack } from '../../../errors/src/internal.js';
import { Flag, now, PendingWork, sharedKey } from '../../../platform/src/internal.js';
import type { Attempt } from './attempt.js';

const MAX_DELAYED = 10_000;
const MAX_DELAY_MS = 300_000;
/** How long delayed calls keep waiting at shutdown, and how long they then have to finish. */
const PACED_DRAIN_MS = 10_000;
const LAST_DRAIN_MS = 15_000;

/** The topic of the note that tells whether a fallback would handle an error. */
export const WOULD_ANSWER = Symbol.for(sharedKey('would-answer'));

export type WouldAnswer = (error: unknown) => boolean;

/** Whether to refuse the attempt would lose an event that cannot come again. */
export function wouldLoseEvent(attempt: Attempt, refusal: () => Error): boolean {
  if (!attempt.request?.onlyDelivery || attempt.isOptional) return false;
  return attempt.findNote<WouldAnswer>(WOULD_ANSWER)?.(withoutStack(refusal)) !== true;
}

/** Calls that are delayed instead of refused, since a refusal would lose an event. Each runs in the end, even over the limit. */
export class DelayedCalls {
  /** Raised at shutdown, when no call may wait any longer. */
  readonly waitIsOver = new Flag();
  private readonly unfinished = new PendingWork();
  private isDraining = false;

  /** `waitAndRun` is told how long it may wait, which may be not at all. */
  run(attempt: Attempt, waitAndRun: (maxWaitMs: number) => Promise<unknown>): Promise<unknown> {
    const { call, request, deadline } = attempt;
    if (this.isDraining || this.unfinished.size >= MAX_DELAYED || call.callersTransactions.isOpen)
      return waitAndRun(0);
    // The wait must leave the work time under any limit around it.
    const outcome = waitAndRun(Math.max(0, Math.floor(Math.min(MAX_DELAY_MS, (deadline - now()) / 2))));
    void this.unfinished.add(Promise.allSettled([outcome, request?.onlyDelivery]));
    return outcome;
  }

  /** Waits for the delayed calls, and for the rest of their handlers. */
  async drain(): Promise<void> {
    const wasDraining = this.isDraining;
    this.isDraining = true;
    if (wasDraining || this.unfinished.size === 0) return;
    await this.unfinished.drain(PACED_DRAIN_MS);
    this.waitIsOver.raise();
    await this.unfinished.drain(LAST_DRAIN_MS);
  }
}
