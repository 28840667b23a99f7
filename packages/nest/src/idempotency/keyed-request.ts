import type { Observable } from 'rxjs';
import type { RequestScope } from '../request/request-scope.js';
import type { StoredAnswer } from './stored-answer.js';

/** How the chain of interceptors ended. `isLate` means that its client was given a failure before that. */
export type ChainEnding =
  | { readonly values: readonly unknown[]; readonly isWhole: boolean; readonly isLate: boolean }
  | { readonly error: unknown };

/** A request or a message to an `@Idempotent` handler. */
export interface KeyedRequest {
  readonly scope: RequestScope;
  /** What the user's functions are given. */
  readonly args: readonly unknown[];
  /** Nobody is answered, so keys need no user. */
  readonly isEvent: boolean;
  key(): string | undefined;
  user(): unknown;
  /** What must be equal in a repeat. */
  content(): unknown;
  /** Starts to note the answer. The function that it returns gives what the client was sent, or would have been. */
  record(comparesUpload: boolean): (ending: ChainEnding) => Promise<StoredAnswer>;
  /** Gives the stored answer, or rejects with it. */
  replay(answer: StoredAnswer): Promise<Observable<unknown>>;
}
