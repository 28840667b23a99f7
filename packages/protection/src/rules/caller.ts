import type { AppEvent } from '../../../core/src/internal.js';
import type { Stop } from '../../../platform/src/internal.js';

export type ProtectionEvent = Extract<AppEvent, { type: 'protection' }>;

/** What the rules know of the code that made a call. It can only make them do less, or end a wait. */
export interface Caller {
  /** The request or message that the call belongs to, compared by identity. */
  readonly request: object | undefined;
  /** Stands for its request, job or outermost guarded call, in the same way. */
  readonly owner: object | undefined;
  /** Whether a later answer is better for it than an error now. */
  readonly mayWait: boolean;
  /** Until the nearest timeout of an enclosing call, or the deadline of the request's own caller. */
  readonly timeLeftMs: number;
  /** An enclosing call is running its method again, so the read has been sent again already. */
  readonly isRetrying: boolean;
  /** A client waits for its request, which has written nothing and has no transaction. */
  readonly mayBeCut: boolean;
  /** Whether an enclosing call that was aborted would leave nothing half done if it failed here. */
  readonly mayFailAtAbort: boolean;
  /** Calls the listener when an enclosing call times out or is aborted. */
  onAbort(listener: (reason: unknown) => void): Stop | undefined;
  /** Tells the ledger that the call waits for its next try. The returned function ends that wait. */
  notePause(): (triesAgain: boolean) => void;
  /** Tells the ledger that a wait ends in this error, and keeps the error from ending the process. */
  noteCut(error: unknown): void;
  emit(event: ProtectionEvent): void;
  /** Runs the work in the async context of the call. */
  run(work: () => void): void;
}
