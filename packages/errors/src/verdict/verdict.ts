/** Whether a failure is a business rejection, a system fault or a bug. */
export type FailureKind = 'business' | 'system' | 'programming' | 'cancelled';

/** Whether another attempt may help. */
export const RetryDecision = {
  RETRYABLE: 'RETRYABLE',
  /** Only after `Retry-After`, or at least a second. */
  RETRY_WITH_DELAY: 'RETRY_WITH_DELAY',
  NON_RETRYABLE: 'NON_RETRYABLE',
} as const;
export type RetryDecision = (typeof RetryDecision)[keyof typeof RetryDecision];

/** What became of the work. `'unknown'` means that it may have been done. */
export type Delivery = 'not-sent' | 'rejected' | 'unknown';

/** The classification of a failure. Retry, the breaker, fallback, the error response and the log all read it. */
export interface Verdict {
  readonly kind: FailureKind;
  readonly decision: RetryDecision;
  readonly delivery: Delivery;
  readonly countsAgainstBreaker: boolean;
  /** The wait that the dependency asked for. */
  readonly retryAfterMs?: number;
  /** The HTTP method, where the error carries it. */
  readonly method?: string;
}

/** A finer classification of a failure, which selects the error response and a few special rules. */
export type Category =
  | 'timeout'
  | 'unavailable'
  | 'upstream'
  | 'constraint'
  | 'invalid-input'
  | 'control-flow'
  | 'missing-row'
  | 'transaction-conflict'
  | 'aborted-transaction'
  | 'other'
  | 'unrecognised';

/** The error response that a classifier chooses for a failure. */
export interface CustomResponse {
  /** From 400 to 599. */
  readonly status?: number;
  readonly code?: string;
  /** What the client reads. Default: a fixed text. */
  readonly message?: string;
}

/** A verdict with what only the library needs. */
export interface FullVerdict extends Verdict {
  readonly category: Category;
  /** The dependency said that nobody should try again. */
  readonly isFinal?: boolean;
  /** The work was done, and only its result could not be used. */
  readonly followsWork?: boolean;
  /** The error only reports that a transaction's connection was lost earlier. */
  readonly followsLostConnection?: boolean;
  readonly answer?: CustomResponse;
  /** The failure is the client's mistake only if one of its inputs passes this test. Otherwise the bad data was the app's. */
  readonly isCausedBy?: ((input: Input) => boolean) | undefined;
}

/** One value that a client sent, as text, with the name of its field, parameter or header. */
export interface Input {
  readonly name: string;
  readonly text: string;
}

export const DELIVERIES: readonly Delivery[] = ['not-sent', 'rejected', 'unknown'];

export function worstDelivery(a: Delivery, b: Delivery): Delivery {
  return DELIVERIES.indexOf(a) > DELIVERIES.indexOf(b) ? a : b;
}

export function isRetryable(verdict: Verdict): boolean {
  return verdict.decision !== 'NON_RETRYABLE';
}

/** Adds the wait that was asked for, which turns a retry into a delayed one. */
export function withRetryAfter(verdict: FullVerdict, retryAfterMs: number | undefined): FullVerdict {
  if (retryAfterMs === undefined) return verdict;
  return {
    ...verdict,
    retryAfterMs,
    decision: isRetryable(verdict) ? 'RETRY_WITH_DELAY' : 'NON_RETRYABLE',
  };
}

export function toVerdict(verdict: FullVerdict): Verdict {
  const { kind, decision, delivery, countsAgainstBreaker, retryAfterMs, method } = verdict;
  return {
    kind,
    decision,
    delivery,
    countsAgainstBreaker,
    ...(retryAfterMs !== undefined && { retryAfterMs }),
    ...(method !== undefined && { method }),
  };
}
