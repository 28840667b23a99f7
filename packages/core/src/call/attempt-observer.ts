import type { Attempt } from './attempt.js';

/** Hears what becomes of the work that a policy let through. */
export interface AttemptObserver {
  /** It has really ended. */
  onEnd(): void;
  /** It was given up, and runs on. */
  onAbandon?(): void;
}

/** Hears that an attempt has had no outcome for so long. */
export interface Reminder {
  readonly afterMs: number;
  onDue(attempt: Attempt): void;
}
