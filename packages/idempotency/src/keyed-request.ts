import type { Observable } from 'rxjs';
import type { RequestScope } from '../../core/src/internal.js';
import type { StoredAnswer } from './storage/stored-answer.js';

/** How the chain of interceptors ended. `isLate` means that its client was given a failure before that. */
export type ChainEnding =
  | { readonly values: readonly unknown[]; readonly isWhole: boolean; readonly isLate: boolean }
  | { readonly error: unknown };

/** The parts of a request that a repeat is compared by. */
export interface RequestContent {
  /** The method and URL, or the pattern. */
  readonly target: readonly unknown[];
  readonly body: unknown;
  /** Both, in the form that a record of version 1 has the digest of. */
  readonly legacy: unknown;
}

/** A request or a message to an `@Idempotent` handler. */
export interface KeyedRequest {
  readonly scope: RequestScope;
  /** What the user's functions are given. */
  readonly args: readonly unknown[];
  /** Nobody is answered, so keys need no user. */
  readonly isEvent: boolean;
  /** The object on which a guard leaves `user`. */
  readonly userHolder: unknown;
  /** The handler has set an error status on its response, without throwing. */
  readonly hasErrorStatus: boolean;
  /** The connection was lost before the whole body had arrived. */
  readonly isCutOff: boolean;
  key(): string | undefined;
  hostNames(): readonly string[];
  content(): RequestContent;
  /** Compares what is known only once the whole body has been read. */
  hasSameUpload(answer: StoredAnswer): Promise<boolean>;
  /** Starts to note the answer. The function that it returns gives what the client was sent, or would have been. */
  record(comparesUpload: boolean): (ending: ChainEnding) => Promise<StoredAnswer>;
  /** Gives the stored answer, or rejects with it. */
  replay(answer: StoredAnswer): Promise<Observable<unknown>>;
}
