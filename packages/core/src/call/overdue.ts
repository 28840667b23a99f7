import type { Attempt } from './attempt.js';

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
