import type { Observable } from 'rxjs';
import type { RequestScope } from '../../../core/src/internal.js';
import type { StoredResponse } from '../storage/stored-response.js';

/** How the chain of interceptors ended. `isLate` means that the client had already been sent an error. */
export type ChainOutcome =
  | { readonly values: readonly unknown[]; readonly isComplete: boolean; readonly isLate: boolean }
  | { readonly error: unknown };

/** The parts of a request that a repeat is compared by. */
export interface RequestContent {
  /** The method and URL, or the pattern. */
  readonly target: readonly unknown[];
  readonly body: unknown;
  /** The target and the body, in the form that a record of version 1 hashed. */
  readonly legacy: unknown;
}

/** A request or a message to an `@Idempotent` handler. Only HTTP has the optional members. */
export interface KeyedRequest {
  readonly scope: RequestScope;
  /** The arguments for the functions in the handler's options. */
  readonly args: readonly unknown[];
  /** An event has no reply, so its key needs no user. */
  readonly isEvent: boolean;
  /** The object on which a guard leaves `user`. */
  readonly userHolder: unknown;
  /** The handler has set an error status on its response, without throwing. */
  readonly hasErrorStatus?: boolean;
  /** The connection was lost before the whole body had arrived. */
  readonly isCutOff?: boolean;
  key(): string | undefined;
  hostNames?(): readonly string[];
  content(): RequestContent;
  /** Compares what is known only once the whole body has been read. */
  hasSameUpload?(response: StoredResponse): Promise<boolean>;
  /** Starts to record the response. The returned function resolves to what the client was sent, or would have been. */
  record(comparesUpload: boolean): (outcome: ChainOutcome) => Promise<StoredResponse>;
  /** Sends the stored response, or rejects with the stored error. */
  replay(response: StoredResponse): Promise<Observable<unknown>>;
}

/** The statuses after which a client usually retries. */
export const isRetryableStatus = (status: number): boolean =>
  status >= 500 || status === 408 || status === 429;
