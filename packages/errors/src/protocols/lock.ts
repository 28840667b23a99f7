import { namesOf, readText } from '../../../platform/src/internal.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { CONTENDED } from '../verdict/verdicts.js';

/** A class, and the message with which it says that a lock was not acquired. */
const NOT_ACQUIRED: readonly (readonly [string, RegExp])[] = [
  // redlock 5
  ['ResourceLockedError', /^/],
  // redis-semaphore
  ['TimeoutError', /^Acquire \S+ .* timeout$/],
  // async-mutex
  ['Error', /^(mutex already locked|timeout while waiting for mutex to become available)$/],
];

export function recogniseLock(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  const message = readText(error, 'message') ?? '';
  if (NOT_ACQUIRED.some(([name, pattern]) => names.includes(name) && pattern.test(message))) return CONTENDED;
  // redlock 4 says the same when it cannot extend a lock, which is during the work.
  if (names.includes('LockError') && /^Exceeded \d+ attempts to lock/.test(message))
    return { ...CONTENDED, delivery: 'unknown' };
  return names.includes('ExecutionError') && message.includes('unable to achieve a quorum')
    ? classifyQuorum(error)
    : undefined;
}

/**
 * redlock throws the same error when it cannot release or extend a lock, which is after the work.
 * Only the stack tells them apart.
 */
function classifyQuorum(error: object): FullVerdict {
  const wasAcquiring = /Redlock\.acquire\b/.test(readText(error, 'stack') ?? '');
  return wasAcquiring ? CONTENDED : { ...CONTENDED, delivery: 'unknown' };
}
