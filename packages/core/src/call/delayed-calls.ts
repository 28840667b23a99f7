import { withoutStack } from '../../../errors/src/internal.js';
import { Flag, now, waitAtMost } from '../../../platform/src/internal.js';
import type { Attempt } from './attempt.js';

const MAX_DELAYED = 10_000;
const LONGEST_DELAY_MS = 300_000;
/** As the app closes: how long they keep their pace, and how long they then have to end. */
const PACED_DRAIN_MS = 10_000;
const LAST_DRAIN_MS = 15_000;

/** The topic of the note that tells whether a fallback would answer an error. */
export const WOULD_ANSWER = Symbol.for('nestjs-breakwater.would-answer');

export type WouldAnswer = (error: unknown) => boolean;

/** Whether to refuse the attempt would lose an event that cannot come again. */
export function wouldLoseEvent(attempt: Attempt, refusal: () => Error): boolean {
  if (!attempt.request?.onlyDelivery || attempt.isOptional) return false;
  return attempt.findNote<WouldAnswer>(WOULD_ANSWER)?.(withoutStack(refusal)) !== true;
}

/** The calls that wait where others would be refused. Each goes ahead in the end, with or without its turn. */
export class DelayedCalls {
  /** Raised when none may wait any longer. */
  readonly hurry = new Flag();
  private readonly unfinished = new Set<Promise<unknown>>();
  private isDraining = false;

  /** `waitAndRun` is told how long it may wait, which may be not at all. */
  run(attempt: Attempt, waitAndRun: (maxWaitMs: number) => Promise<unknown>): Promise<unknown> {
    const { call, request, deadline } = attempt;
    if (this.isDraining || this.unfinished.size >= MAX_DELAYED || call.callersTransactions.isOpen)
      return waitAndRun(0);
    // The wait must leave the work time under any limit around it.
    const outcome = waitAndRun(Math.max(0, Math.floor(Math.min(LONGEST_DELAY_MS, (deadline - now()) / 2))));
    const end: Promise<unknown> = Promise.allSettled([outcome, request?.onlyDelivery]).then(() =>
      this.unfinished.delete(end),
    );
    this.unfinished.add(end);
    return outcome;
  }

  /** Waits for them, and for the rest of their handlers. */
  async drain(): Promise<void> {
    const wasDraining = this.isDraining;
    this.isDraining = true;
    if (wasDraining || this.unfinished.size === 0) return;
    await waitAtMost(PACED_DRAIN_MS, Promise.all(this.unfinished));
    this.hurry.raise();
    await waitAtMost(LAST_DRAIN_MS, Promise.all(this.unfinished));
  }
}
