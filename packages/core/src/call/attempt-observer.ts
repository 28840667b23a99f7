import type { Attempt } from './attempt.js';

/** Observes the end of the work that a policy let through. */
export interface AttemptObserver {
  /** The method has finished running. */
  onEnd(): void;
  /** The attempt was aborted, and the method is still running. */
  onAbandon?(): void;
}

/** A callback for an attempt that still has no outcome after a given time. */
export interface AttemptTimer {
  readonly afterMs: number;
  onDue(attempt: Attempt): void;
}
