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

/** Called when an attempt has passed its timeout, and is left running. */
export interface OverdueListener {
  onOverdue(error: unknown): void;
}

/** The call is the note's topic, so that the attempts of a nested call do not find the listener. */
export function listenForOverdue(attempt: Attempt, listener: OverdueListener): void {
  attempt.leaveNote(attempt.call, listener);
}

export function reportOverdue(attempt: Attempt, error: unknown): void {
  attempt.findNote<OverdueListener>(attempt.call)?.onOverdue(error);
}
