import {
  callMethod,
  firstFound,
  isObject,
  namesOf,
  read,
  readInteger,
} from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import { type FullVerdict, isRetryable } from '../verdict/verdict.js';
import {
  BAD_COMMAND,
  BROKEN,
  BUG,
  CONFLICTED,
  CONNECT_TIMEOUT,
  CONTENDED,
  INTERRUPTED,
  LOCKED_OUT,
  MISUSE,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  VIOLATION,
} from '../verdict/verdicts.js';

/** The write was made, and its write concern was not met. */
const UNCONFIRMED: FullVerdict = { ...BROKEN, followsWork: true };

const byServerCode = table<number>(
  // Duplicate key; a document that fails validation.
  [VIOLATION, [11000, 11001, 121]],
  // Write conflict, no such transaction, an unavailable snapshot.
  [CONFLICTED, [112, 251, 246]],
  // Lock timeout, lock busy.
  [CONTENDED, [24, 46]],
  // Not the primary; no member to read from yet.
  [REJECTED_FOR_NOW, [10107, 10058, 13435, 13436, 133, 134]],
  // Network errors between members, shutdown, step-down, stale shard routing.
  [INTERRUPTED, [6, 7, 9001, 91, 189, 11600, 11602, 63, 150, 13388]],
  // A write may stand though it ran out of time.
  [TIMED_OUT, [50, 64, 89, 262]],
  // Unauthorized, authentication failed, out of disk.
  [LOCKED_OUT, [13, 18, 14031]],
  // Bad value, failed to parse, type mismatch, illegal operation, conflicting updates, unknown command, immutable field.
  [BAD_COMMAND, [2, 9, 14, 20, 40, 59, 66]],
  // A write concern that cannot be met, after the write.
  [UNCONFIRMED, [79, 100]],
);

const byClass = table<string>(
  // The driver also throws these from its own retry of a write whose reply it lost.
  [INTERRUPTED, ['MongoServerSelectionError', 'MongooseServerSelectionError', 'MongoPoolClearedError']],
  [CONNECT_TIMEOUT, ['MongoWaitQueueTimeoutError']],
  [TIMED_OUT, ['MongoNetworkTimeoutError', 'MongoOperationTimeoutError']],
  [INTERRUPTED, ['MongoNetworkError', 'PoolClearedOnNetworkError']],
  // Closing the client cuts off what was under way.
  [BROKEN, ['MongoTopologyClosedError', 'MongoServerClosedError', 'MongoClientClosedError']],
  // A `catch` that aborts after a failed commit gets this, in place of the commit's own error.
  [BUG, ['MongoTransactionError']],
  [MISUSE, ['MongoAPIError', 'MongoParseError']],
);

function hasLabel(error: object, label: string): boolean {
  return callMethod(read(error, 'errorLabels'), 'includes', label) === true;
}

export function recogniseMongodb(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  if (!names.some((name) => name.startsWith('Mongo'))) return undefined;
  if (hasLabel(error, 'UnknownTransactionCommitResult')) return INTERRUPTED;

  const wasNeverConnected = isObject(read(error, 'reason')) && !read(error, 'reason', 'commonWireVersion');
  if (wasNeverConnected && names.some((name) => name.endsWith('ServerSelectionError'))) return UNREACHABLE;

  const found = firstFound(names, byClass) ?? byServerCode(readInteger(error, 'code'));
  // The write came first, whatever the code says.
  if (names.includes('MongoWriteConcernError'))
    return found && isRetryable(found) ? { ...found, delivery: 'unknown' } : UNCONFIRMED;
  // The driver's word that the transaction did not commit, and may be run again.
  if (hasLabel(error, 'TransientTransactionError')) {
    return { ...CONFLICTED, countsAgainstBreaker: found?.countsAgainstBreaker ?? false };
  }
  // A refusal for now may be the answer to that retry too.
  if (found === REJECTED_FOR_NOW && !hasLabel(error, 'NoWritesPerformed')) return INTERRUPTED;
  // The earlier writes of a batch stand.
  const isBatch = names.some((name) => name.endsWith('BulkWriteError'));
  return found && isBatch ? { ...found, delivery: 'unknown' } : found;
}
