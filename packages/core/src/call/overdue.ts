import type { Attempt } from './attempt.js';

/** Hears that an attempt has passed its time limit, and is left to run on. */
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
