// Codes beyond the corpus, one or more for each rule that is not a plain table row.
import { expect, it } from '@jest/globals';
import { classify } from '../../../core/src/index.js';

const error = (fields, message = 'x') => Object.assign(new Error(message), fields);
const pg = (code) => error({ code, severity: 'ERROR' });
const mysql = (errno, sqlState = 'HY000') => error({ errno, sqlState });
const prisma = (code, more, message) => error({ code, clientVersion: '7', ...more }, message);
const mongo = (name, more) => error({ name, ...more });
const grpc = (code, details = '') => error({ code, details, metadata: {} });
const aws = (name, statusCode, attempts = 1) =>
  error({ name, $metadata: { attempts }, $response: { statusCode } });
const QUORUM = 'The operation was unable to achieve a quorum during its retry window.';

it.each([
  [
    'an unreachable host while connecting',
    error({ code: 'EHOSTUNREACH', syscall: 'connect' }),
    'system retry not-sent',
  ],
  [
    'an unreachable host while reading',
    error({ code: 'EHOSTUNREACH', syscall: 'read' }),
    'system retry unknown',
  ],
  ['a missing Unix socket', error({ code: 'ENOENT', syscall: 'connect' }), 'system retry not-sent'],
  ['a commit of unknown outcome', pg('40003'), 'system retry unknown'],
  ['a PostgreSQL that is starting', pg('57P03'), 'system retry rejected'],
  ['an unlisted code of a known class', pg('23P99'), 'business stop rejected'],
  ['a full PostgreSQL disk', pg('53100'), 'system stop rejected'],
  ['a five-digit code that is not from a database', error({ code: '23505' }), 'system stop unknown'],
  ['MySQL in a failover', mysql(1290), 'system retry rejected'],
  ['an ambiguous MySQL column', mysql(1052, '23000'), 'programming stop rejected'],
  ['an unlisted MySQL syntax error', mysql(1064, '42000'), 'programming stop rejected'],
  ["Prisma 6's P1001 under a query", prisma('P1001'), 'system retry unknown'],
  [
    "Prisma 6's P1001 as it connects",
    prisma(undefined, { errorCode: 'P1001', name: 'PrismaClientInitializationError' }),
    'system retry not-sent',
  ],
  ['a MongoDB client that was closed', mongo('MongoServerClosedError'), 'system stop unknown'],
  [
    'an expired NATS login',
    error({ name: 'NatsError', code: 'AUTHENTICATION_EXPIRED' }),
    'system stop unknown',
  ],
  [
    "an AMQP connection's fault",
    error({}, 'Connection closed: 505 (UNEXPECTED-FRAME)'),
    'programming stop unknown',
  ],
  ["Prisma's pool timeout", prisma('P2024'), 'system retry not-sent'],
  [
    'a Prisma transaction that did not start',
    prisma('P2028', {}, 'Unable to start a transaction in the given time.'),
    'system retry not-sent',
  ],
  [
    'a raw MySQL deadlock through Prisma',
    prisma('P2010', { meta: { code: '1213' } }),
    'system retry rejected',
  ],
  ["TypeORM's missing row", error({ name: 'EntityNotFoundError' }), 'business stop rejected'],
  [
    'a Redis cluster that is down',
    error({ name: 'ReplyError' }, 'CLUSTERDOWN The cluster is down'),
    'system retry rejected',
  ],
  ['a message that only looks like a Redis reply', error({}, 'BUSY today'), 'system stop unknown'],
  ['a MongoDB duplicate', mongo('MongoServerError', { code: 11000 }), 'business stop rejected'],
  [
    'a MongoDB duplicate within a batch',
    mongo('MongoBulkWriteError', { code: 11000 }),
    'business stop unknown',
  ],
  [
    'a MongoDB transaction to run again',
    mongo('MongoNetworkError', { errorLabels: ['TransientTransactionError'] }),
    'system retry rejected',
  ],
  [
    'a MongoDB commit of unknown outcome',
    mongo('MongoServerError', { code: 10107, errorLabels: ['UnknownTransactionCommitResult'] }),
    'system retry unknown',
  ],
  ['an exhausted gRPC quota', grpc(8), 'system retry rejected'],
  [
    'a gRPC answer that is too large',
    grpc(8, 'Received message larger than max (5 vs 4)'),
    'system stop unknown',
  ],
  ['AWS throttling', aws('ThrottlingException', 400), 'system retry rejected'],
  ["AWS throttling after the SDK's own retries", aws('ThrottlingException', 400, 3), 'system retry unknown'],
  [
    'a Stripe key that is still in use',
    error({ statusCode: 409, code: 'idempotency_key_in_use' }),
    'system retry unknown',
  ],
  ['a redlock resource that is locked', error({ name: 'ResourceLockedError' }), 'system retry rejected'],
  [
    'a redlock that was not acquired',
    error({ name: 'ExecutionError', stack: 'at async Redlock.acquire' }, QUORUM),
    'system retry rejected',
  ],
  [
    'a redlock that was not released',
    error({ name: 'ExecutionError', stack: 'at Redlock._execute' }, QUORUM),
    'system retry unknown',
  ],
  [
    'a redis-semaphore that was not acquired',
    error({ name: 'TimeoutError' }, 'Acquire mutex mutex:a timeout'),
    'system retry rejected',
  ],
])('knows %s', (_, thrown, expected) => {
  const { kind, decision, delivery } = classify(thrown);
  expect(`${kind} ${decision === 'NON_RETRYABLE' ? 'stop' : 'retry'} ${delivery}`).toBe(expected);
});
