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
/** No connection was made, or had from a pool, in time. */
export const CONNECT_TIMEOUT = transient('timeout', 'not-sent');
/** The connection or the server broke while the work was under way. */
export const INTERRUPTED = transient('unavailable', 'unknown');
/** No answer came in time. */
export const TIMED_OUT = transient('timeout', 'unknown');
/** The server turned the work away for now. */
export const TURNED_AWAY = transient('unavailable', 'rejected');
/** The server asks for fewer calls. */
export const THROTTLED: FullVerdict = { ...TURNED_AWAY, decision: 'RETRY_WITH_DELAY' };

/** The dependency is out of order in a way that waiting does not mend. */
export const BROKEN = permanent('system', 'other', 'unknown');
/** The dependency cannot be connected to as it is set up: a bad certificate, say. */
export const UNTRUSTED = permanent('system', 'other', 'not-sent');
/** The dependency gave an error answer that waiting does not mend. */
export const BAD_ANSWER = permanent('system', 'upstream', 'unknown');
/** The dependency did the work, and gave a result that is too large or breaks its schema. */
export const BAD_RESULT: FullVerdict = { ...BAD_ANSWER, countsAgainstBreaker: false, followsWork: true };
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

/** The app said no. */
export const BUSINESS = permanent('business', 'other', 'rejected');
/** The dependency said no to this request. */
export const DECLINED = permanent('business', 'upstream', 'rejected');

/** A bug, at an unknown point of the work. */
export const BUG = permanent('programming', 'other', 'unknown');
/** A bug that the client caught before sending. */
export const MISUSE = permanent('programming', 'other', 'not-sent');

export const CANCELLED = permanent('cancelled', 'other', 'unknown');
export const UNRECOGNISED = permanent('system', 'unrecognised', 'unknown');

/** The server stopped the work at its own time limit, and undid it. */
export const STATEMENT_TIMEOUT = transient('timeout', 'rejected');
/** Someone else holds the lock. The dependency itself is well. */
export const CONTENDED: FullVerdict = { ...TURNED_AWAY, countsAgainstBreaker: false };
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
