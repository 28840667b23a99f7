import { RetryBudget } from '../../../core/src/internal.js';
import { isObject, now, type Stop } from '../../../platform/src/internal.js';
import { isRefusal } from './failures.js';
import { FreezeDetector } from './freeze-detector.js';
import type { Settings } from './settings.js';

export const MAX_HELD_CALLS = 1_000;

/** What all servers of a process share. */
export interface Environment {
  readonly settings: Settings;
  /** Every app that has the option is closing. */
  readonly isClosing: boolean;
  /** Runs the library's own work outside the context of any caller. */
  readonly outsideCallers: (work: () => void) => void;
}

/** What is known of one address, and the calls that wait for it. */
export class Server {
  hasAnswered = false;
  /** The first refusal since the last answer. */
  outageBeganAt: number | undefined;
  /** When each Redis client last left a replica. */
  readonly reconnectedAt = new WeakMap<object, number>();
  /** The requests and jobs that have set something on one of its connections. */
  readonly ownersOfState = new WeakSet<object>();
  readonly resendBudget = new RetryBudget({ reserve: 10, ratio: 0.1 });
  readonly freezeDetector: FreezeDetector;
  /** For each call that waits for its next try, the function that fails it. */
  readonly held = new Set<Stop>();
  private readonly refusals = new WeakMap<object, boolean>();

  constructor(readonly environment: Environment) {
    this.freezeDetector = new FreezeDetector(
      () => environment.settings.frozenAfterMs,
      environment.outsideCallers,
    );
  }

  /** Each call earns a part of a resend. Returns the time, which may be a moment old. */
  countCall(): number {
    const at = this.freezeDetector.roughTime ?? now();
    this.resendBudget.countCall(at);
    return at;
  }

  noteAnswer(): void {
    this.hasAnswered = true;
    this.outageBeganAt = undefined;
    this.freezeDetector.noteAnswer();
  }

  /** A pool asks this for every caller in its line, with one error, which is too costly to classify each time. */
  isRefusal(error: unknown): boolean {
    if (!isObject(error)) return false;
    if (!this.refusals.has(error)) this.refusals.set(error, isRefusal(error));
    return this.refusals.get(error)!;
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
    this.freezeDetector.stop();
  }
}
