// The vocabulary of the protocol tables: each code maps to one of these.
import type { Category, Delivery, FailureKind, FullVerdict } from './verdict.js';

function transient(category: Category, delivery: Delivery): FullVerdict {
  return { kind: 'system', decision: 'RETRYABLE', delivery, countsAgainstBreaker: true, category };
}

function permanent(kind: FailureKind, category: Category, delivery: Delivery): FullVerdict {
  return { kind, decision: 'NON_RETRYABLE', delivery, countsAgainstBreaker: kind === 'system', category };
}

/** No connection was made. */
export const UNREACHABLE = transient('unavailable', 'not-sent');
/** Connecting, or waiting for a pooled connection, timed out. */
export const CONNECT_TIMEOUT = transient('timeout', 'not-sent');
/** The connection or the server broke while the work was under way. */
export const INTERRUPTED = transient('unavailable', 'unknown');
/** No response came in time. */
export const TIMED_OUT = transient('timeout', 'unknown');
/** The server rejected the request for now. */
export const REJECTED_FOR_NOW = transient('unavailable', 'rejected');
/** The server asks for fewer calls. */
export const THROTTLED: FullVerdict = { ...REJECTED_FOR_NOW, decision: 'RETRY_WITH_DELAY' };

/** The dependency is broken in a way that waiting does not fix. */
export const BROKEN = permanent('system', 'other', 'unknown');
/** The dependency cannot be connected to as it is set up: a bad certificate, say. */
export const UNTRUSTED = permanent('system', 'other', 'not-sent');
/** The dependency sent an error response that a retry would get too. */
export const ERROR_RESPONSE = permanent('system', 'upstream', 'unknown');
/** The dependency did the work, and gave a result that is too large or breaks its schema. */
export const BAD_RESULT: FullVerdict = { ...ERROR_RESPONSE, countsAgainstBreaker: false, followsWork: true };
/** Something on this machine is missing or forbidden, which says nothing of the dependency. */
export const LOCAL_FAULT: FullVerdict = {
  ...permanent('system', 'other', 'rejected'),
  countsAgainstBreaker: false,
};
/** One of our own policies refused the call. */
export const REFUSED: FullVerdict = {
  ...permanent('system', 'other', 'not-sent'),
  countsAgainstBreaker: false,
};

/** The app rejected the request. */
export const BUSINESS = permanent('business', 'other', 'rejected');
/** The dependency rejected this request. */
export const DECLINED = permanent('business', 'upstream', 'rejected');

/** A bug, at an unknown point of the work. */
export const BUG = permanent('programming', 'other', 'unknown');
/** A bug that the client caught before sending. */
export const MISUSE = permanent('programming', 'other', 'not-sent');

export const CANCELLED = permanent('cancelled', 'other', 'unknown');
export const UNRECOGNISED = permanent('system', 'unrecognised', 'unknown');

/** The server stopped the work at its own time limit, and undid it. */
export const STATEMENT_TIMEOUT = transient('timeout', 'rejected');
/** Another client holds the lock. The dependency itself is healthy. */
export const CONTENDED: FullVerdict = { ...REJECTED_FOR_NOW, countsAgainstBreaker: false };
/** A deadlock or a serialization failure, which only a new transaction can mend. */
export const CONFLICTED: FullVerdict = { ...CONTENDED, category: 'transaction-conflict' };
/** The statement was sent in a transaction that an earlier failure had ended. */
export const ABORTED_TRANSACTION = permanent('programming', 'aborted-transaction', 'rejected');
/** The server will not serve until someone acts: a wrong password, no quota, no disk. */
export const LOCKED_OUT = permanent('system', 'other', 'rejected');
/** The data breaks a constraint. */
export const VIOLATION = permanent('business', 'constraint', 'rejected');
/** The client found the data malformed, and did not send it. */
export const MALFORMED = permanent('business', 'invalid-input', 'not-sent');
/** The row that was asked for is not there. */
export const MISSING_ROW = permanent('business', 'missing-row', 'rejected');
/** A bug that the server caught: bad SQL, say. */
export const BAD_COMMAND = permanent('programming', 'other', 'rejected');
