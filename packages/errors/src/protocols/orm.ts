import { firstFound, namesOf, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CONFLICTED,
  CONNECT_TIMEOUT,
  INTERRUPTED,
  MALFORMED,
  MISSING_ROW,
  MISUSE,
  TIMED_OUT,
  UNREACHABLE,
  VIOLATION,
} from '../verdict/verdicts.js';

/** What an ORM throws by itself. An error that wraps its driver's goes by that one. */
// prettier-ignore
const byName = table<string>(
  [MISSING_ROW, ['EntityNotFoundError', 'SequelizeEmptyResultError', 'DocumentNotFoundError']],
  [VIOLATION, ['SequelizeUniqueConstraintError', 'SequelizeForeignKeyConstraintError',
    'SequelizeExclusionConstraintError', 'OptimisticLockVersionMismatchError']],
  [{ ...VIOLATION, delivery: 'not-sent' }, ['SequelizeValidationError']],
  [CONFLICTED, ['SequelizeOptimisticLockError']],
  // TypeORM releases a query runner whose connection broke.
  [{ ...INTERRUPTED, followsLostConnection: true }, ['QueryRunnerAlreadyReleasedError',
    'QueryRunnerProviderAlreadyReleasedError']],
  [CONNECT_TIMEOUT, ['SequelizeConnectionAcquireTimeoutError', 'SequelizeConnectionTimedOutError']],
  [UNREACHABLE, ['SequelizeConnectionRefusedError', 'SequelizeHostNotFoundError', 'SequelizeHostNotReachableError']],
  [MISUSE, ['PrismaClientValidationError', 'SequelizeAssociationError', 'SequelizeEagerLoadingError',
    'SequelizeInstanceError', 'SequelizeQueryError', 'SequelizeScopeError', 'EntityMetadataNotFoundError',
    'EntityPropertyNotFoundError', 'FindRelationsNotFoundError', 'InsertValuesMissingError',
    'UpdateValuesMissingError', 'MissingDeleteDateColumnError', 'CannotExecuteNotConnectedError',
    'TransactionAlreadyStartedError', 'TransactionNotStartedError',
    'PessimisticLockTransactionRequiredError', 'OptimisticLockCanNotBeUsedError']],
);

/** Names that other libraries use too, so they count only under Mongoose's or MikroORM's own base class. */
const byMongooseName = table<string>(
  [MALFORMED, ['CastError', 'ValidationError', 'ValidatorError', 'StrictModeError']],
  [VIOLATION, ['VersionError']],
);
const byMikroName = table<string>([MISSING_ROW, ['NotFoundError']], [VIOLATION, ['OptimisticLockError']]);

function classifyMongoose(error: object, names: readonly string[]): FullVerdict | undefined {
  const message = readText(error, 'message') ?? '';
  return /buffering timed out after/.test(message) ? CONNECT_TIMEOUT : firstFound(names, byMongooseName);
}

const COPY_FIELDS = ['driverError', 'sqlState', 'clientVersion'];

/**
 * TypeORM, MikroORM, Prisma and older versions of mysql2 copy the fields of a statement's error into one of their own. From our
 * `TimeoutException` they get a code, and a status that is no server's.
 */
export function recogniseCopiedTimeout(error: object): FullVerdict | undefined {
  const isCopy = readText(error, 'code') === 'TIMEOUT' && COPY_FIELDS.some((field) => field in error);
  return isCopy ? TIMED_OUT : undefined;
}

/** TypeORM, Sequelize, Knex, Prisma, Mongoose and MikroORM. Drizzle only wraps. */
export function recogniseOrm(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  const isMongoose = names.includes('MongooseError');
  const own = isMongoose
    ? classifyMongoose(error, names)
    : names.includes('ValidationError') && firstFound(names, byMikroName);
  if (own) return own;
  if (!names.includes('KnexTimeoutError')) return firstFound(names, byName);
  return readText(error, 'message')?.startsWith('Knex: Timeout acquiring a connection')
    ? CONNECT_TIMEOUT
    : TIMED_OUT;
}
