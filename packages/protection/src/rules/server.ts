import { RetryBudget } from '../../../core/src/internal.js';
import { now, type Stop } from '../../../platform/src/internal.js';
import { FreezeDetector } from './freeze-detector.js';
import type { Settings } from './settings.js';

export const MAX_HELD_CALLS = 1_000;
/** A pool that is merely busy hands out a connection sooner than this. */
const MIN_QUEUED_MS = 50;

/** What all servers of a process share. */
export interface Environment {
  readonly settings: Settings;
  /** Every app that has the option is closing. */
  readonly isClosing: boolean;
  /** Runs the library's own work outside the context of any caller. */
  readonly outsideCallers: (work: () => void) => void;
}

/** A call in a pool's queue, which the held connections ahead of it hold too. */
export interface QueuedCall {
  readonly mayWait: boolean;
  cut(error: unknown): void;
}

/** What is known of one address, and the calls that wait for it. */
export class Server {
  hasAnswered = false;
  /** The first refusal since the last answer. */
  outageBeganAt: number | undefined;
  /** When each Redis client last left a replica. */
  readonly reconnectedAt = new WeakMap<object, number>();
  readonly resendBudget = new RetryBudget({ reserve: 10, ratio: 0.1 });
  readonly freezeDetector: FreezeDetector;
  /** For each call that waits for its next try, the function that fails it. */
  readonly held = new Set<Stop>();
  /** Each with the time at which it began to wait, oldest first. */
  readonly queued = new Map<QueuedCall, number>();
  private queueCheckedAt = -Infinity;

  constructor(readonly environment: Environment) {
    this.freezeDetector = new FreezeDetector(
      () => environment.settings.frozenAfterMs,
      environment.outsideCallers,
    );
  }

  noteAnswer(): void {
    this.hasAnswered = true;
    this.outageBeganAt = undefined;
    this.freezeDetector.noteAnswer();
  }

  /**
   * A held connection keeps its place in its pool. The calls behind it that may not be held get the error
   * that they would have met by themselves.
   */
  failQueuedCalls(error: unknown): void {
    const at = now();
    if (at - Math.max(this.queueCheckedAt, this.outageBeganAt ?? at) < MIN_QUEUED_MS) return;
    this.queueCheckedAt = at;
    let kept = 0;
    for (const [call, queuedAt] of this.queued) {
      if (kept < MAX_HELD_CALLS && call.mayWait) kept += 1;
      else if (at - queuedAt >= MIN_QUEUED_MS) call.cut(error);
    }
  }

  failHeldCalls(): void {
    for (const fail of this.held) fail();
  }

  /** Forgets what it has learned of failures. */
  reset(): void {
    this.outageBeganAt = undefined;
    this.resendBudget.reset();
  }

  stop(): void {
    this.failHeldCalls();
    this.queued.clear();
    this.freezeDetector.stop();
  }
}
