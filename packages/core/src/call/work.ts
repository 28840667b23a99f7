import type { IdempotencyKeys } from '../../../ledger/src/internal.js';
import type { NoteOwner } from '../context/note-owner.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';

/** The instance that a result belongs to. Instances may share their policies, but must not share results. */
export interface Owner {
  readonly instance: object;
  /** What stale results are kept for: the instance or, if that lives for one request, its class. */
  readonly keeper: object;
}

export interface Failure {
  readonly error: unknown;
}

/** One invocation of a method, with its receiver and arguments. */
export interface Work {
  readonly self: unknown;
  readonly args: readonly unknown[];
  readonly owner?: Owner | undefined;
  /** The policies see its first value as the result, and its attempt is held until its end. */
  readonly isStream?: boolean;
  /** Runs the method once. */
  run(attempt: Attempt): unknown;
  /** Converts a fallback's result to the type that the method would have returned. */
  adopt?(substitute: unknown): unknown;
  /** For work that goes on after its result: calls `end` when that is over, with what broke it. */
  whenOver?(call: Call, end: (failure: Failure | undefined) => void): void;
  /** For a stream: whether the value that the policies saw was its only one. */
  isWhole?(): boolean;
  /** For a stream: a policy has no use for what this attempt began to give. */
  discard?(attempt: Attempt): void;
}

/** What is still read of work that is over, such as the arguments that an idempotency key follows from. */
export function spentWork({ self, args, owner }: Work): Work {
  return { self, args, owner, run: () => undefined };
}

/** The options that the code which starts a call can give it. */
export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
  readonly idempotencyKey?: string;
  readonly keys?: IdempotencyKeys;
  /** Set for a job's step. */
  readonly noteOwner?: NoteOwner;
  readonly callbackToken?: string | undefined;
  /** The caller will try again later, so no fallback may replace the method's result. */
  readonly isDurable?: boolean;
  readonly onProgress?: (value: unknown) => void;
  /** Gets the result of a run that succeeded after it was given up. */
  readonly onLateResult?: (value: unknown) => void;
}
