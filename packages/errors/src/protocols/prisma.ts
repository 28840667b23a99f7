import { read, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  BAD_COMMAND,
  BUG,
  CONFLICTED,
  CONNECT_TIMEOUT,
  INTERRUPTED,
  LOCKED_OUT,
  MISSING_ROW,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  UNTRUSTED,
  VIOLATION,
} from '../verdict/verdicts.js';
import { byMysqlNumber } from './mysql.js';
import { classifyPoolerMessage, recognisePooler } from './poolers.js';
import { classifySqlState } from './postgres.js';

// prettier-ignore
const byCode = table<string>(
  [UNREACHABLE, ['P1001']],
  [CONNECT_TIMEOUT, ['P1002', 'P2024']],
  [TIMED_OUT, ['P1008']],
  [INTERRUPTED, ['P1017']],
  [REJECTED_FOR_NOW, ['P2037']],
  [CONFLICTED, ['P2034']],
  [VIOLATION, ['P2002', 'P2003', 'P2004', 'P2011', 'P2014']],
  [MISSING_ROW, ['P2001', 'P2015', 'P2017', 'P2018', 'P2025']],
  [LOCKED_OUT, ['P1000', 'P1003', 'P1010']],
  [UNTRUSTED, ['P1011']],
  [BAD_COMMAND, ['P1012', 'P1013', 'P1016', 'P2000', 'P2006', 'P2007', 'P2008', 'P2009', 'P2012', 'P2013', 'P2019',
    'P2021', 'P2022', 'P2026', 'P2029', 'P2030', 'P2031', 'P2033']],
  [BUG, ['P1018']],
);

/** Prisma also throws these while it reads the result of a write that has committed. */
const RESULT_CODES = new Set<unknown>(['P2005', 'P2016', 'P2020', 'P2023', 'P2032']);

/** The write is done, so nobody may take it for undone. */
const UNREADABLE_RESULT: FullVerdict = { ...BUG, followsWork: true };

/** P2028 is any fault of an interactive transaction. */
function classifyTransaction(message = ''): FullVerdict {
  if (message.includes('Unable to start a transaction in the given time')) return CONNECT_TIMEOUT;
  if (message.includes('expired transaction')) return TIMED_OUT;
  // After a COMMIT that fails, Prisma tries to roll back. That error replaces the one that said why.
  if (message.includes('rollback cannot be executed on a committed transaction')) return INTERRUPTED;
  return /that was rolled back|Invalid isolation level|is required/.test(message) ? BAD_COMMAND : BUG;
}

/** The kinds of a driver adapter's error that have no code of the database. */
const byAdapterKind = table<string>(
  [UNREACHABLE, ['DatabaseNotReachable']],
  [INTERRUPTED, ['ConnectionClosed']],
  [TIMED_OUT, ['SocketTimeout']],
  [REJECTED_FOR_NOW, ['TooManyConnections']],
  [CONFLICTED, ['TransactionWriteConflict']],
  [UNTRUSTED, ['TlsConnectionError']],
  [LOCKED_OUT, ['AuthenticationFailed', 'DatabaseAccessDenied', 'DatabaseDoesNotExist']],
  [
    VIOLATION,
    [
      'UniqueConstraintViolation',
      'NullConstraintViolation',
      'ForeignKeyConstraintViolation',
      'RestrictViolation',
    ],
  ],
);

function classifyDatabaseCode(
  code: string | undefined,
  message: string | undefined,
): FullVerdict | undefined {
  return code?.length === 4 ? byMysqlNumber(Number(code)) : classifySqlState(code, message);
}

function classifyAdapter(adapterError: unknown): FullVerdict | undefined {
  const cause = read(adapterError, 'cause');
  return (
    byAdapterKind(readText(cause, 'kind')) ??
    recognisePooler(cause) ??
    classifyDatabaseCode(readText(cause, 'originalCode'), readText(cause, 'originalMessage'))
  );
}

/** A raw query's error passes on the database's own code. */
function classifyDriver(error: object): FullVerdict | undefined {
  const meta = read(error, 'meta');
  return (
    classifyAdapter(read(meta, 'driverAdapterError')) ??
    classifyDatabaseCode(readText(meta, 'code'), readText(meta, 'message'))
  );
}

/** The engine of version 6 gives only the words of a login that failed. */
function classifyLogin(error: object): FullVerdict | undefined {
  if (readText(error, 'name') !== 'PrismaClientInitializationError') return undefined;
  return classifyPoolerMessage(/(?:FATAL|ERROR): (.*)/.exec(readText(error, 'message') ?? '')?.[1]);
}

export function recognisePrisma(error: object): FullVerdict | undefined {
  // At COMMIT, Prisma 7 throws its adapter's error bare.
  if (readText(error, 'name') === 'DriverAdapterError') return classifyAdapter(error);
  if (readText(error, 'clientVersion') === undefined) return undefined;
  const code = readText(error, 'code') ?? readText(error, 'errorCode');
  if (code === 'P2028') return classifyTransaction(readText(error, 'message'));
  if (RESULT_CODES.has(code)) return classifyDriver(error) ? BAD_COMMAND : UNREADABLE_RESULT;
  const found = byCode(code) ?? classifyDriver(error) ?? classifyLogin(error);
  // The engine of version 6 also gives these for a connection that breaks under a query.
  const mayBeMidQuery =
    /^P10(01|02|11)$/.test(code ?? '') &&
    readText(error, 'name') !== 'PrismaClientInitializationError' &&
    !read(error, 'meta', 'driverAdapterError');
  return found && mayBeMidQuery ? { ...found, delivery: 'unknown' } : found;
}
