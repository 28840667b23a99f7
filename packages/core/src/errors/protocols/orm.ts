import { firstFound, table } from '../verdict/table.js';
import { namesOf, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CONFLICTED,
  CONNECT_TIMEOUT,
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
  [CONNECT_TIMEOUT, ['SequelizeConnectionAcquireTimeoutError', 'SequelizeConnectionTimedOutError']],
  [UNREACHABLE, ['SequelizeConnectionRefusedError', 'SequelizeHostNotFoundError', 'SequelizeHostNotReachableError']],
  [MISUSE, ['PrismaClientValidationError', 'SequelizeAssociationError', 'SequelizeEagerLoadingError',
    'SequelizeInstanceError', 'SequelizeQueryError', 'SequelizeScopeError', 'EntityMetadataNotFoundError',
    'EntityPropertyNotFoundError', 'FindRelationsNotFoundError', 'InsertValuesMissingError',
    'UpdateValuesMissingError', 'MissingDeleteDateColumnError', 'CannotExecuteNotConnectedError',
    'QueryRunnerAlreadyReleasedError', 'TransactionAlreadyStartedError', 'TransactionNotStartedError',
    'PessimisticLockTransactionRequiredError', 'OptimisticLockCanNotBeUsedError']],
);

/** TypeORM, Sequelize, Knex and Prisma. Drizzle only wraps. */
export function recogniseOrm(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  if (!names.includes('KnexTimeoutError')) return firstFound(names, byName);
  return readText(error, 'message')?.startsWith('Knex: Timeout acquiring a connection')
    ? CONNECT_TIMEOUT
    : TIMED_OUT;
}
