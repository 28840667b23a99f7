import { failureContext } from '../../../core/src/index.js';
import {
  BusinessException,
  type Delivery,
  type FailureContext,
  type FailureKind,
  ProgrammingException,
  SystemException,
} from '../../../errors/src/index.js';
import { cleanMessageOf, errorClassName, toPlainJson, unwrap } from '../../../errors/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import { type Ending, finalFailure, type TaskFailure } from '../steps/task.js';
import type { StoredEnding } from './entry.js';
import { copyJson } from './storable.js';

/** A failure as the queue keeps it. */
export interface StoredFailure {
  readonly name: string;
  /** Cleaned, as in the log. */
  readonly message: string;
  readonly kind: FailureKind;
  /** `'unknown'` means that a replay may do the work twice. */
  readonly delivery: Delivery;
  readonly status: number;
  readonly code: string;
  /** What a client may be told. */
  readonly publicMessage: string;
  readonly context?: Omit<FailureContext, 'originalError'>;
}

const STORED = Symbol('the stored failure that an error stands for');

/** Keeps, as a log entry does, only fields that are known to be safe. */
export function storeFailure(
  error: unknown,
  host: AppServices,
  known?: Pick<TaskFailure, 'kind' | 'delivery'>,
): StoredFailure {
  const stored = read(error, STORED) as StoredFailure | undefined;
  if (stored) return stored;

  const { kind, delivery } = known ?? host.runtime.classify(error);
  const { status, code, message: publicMessage } = host.reporter.answerTo(error);
  const found = failureContext(error);
  const context = found && (toPlainJson({ ...found, originalError: undefined }) as StoredFailure['context']);
  const cause = unwrap(error);
  const [name, message] = [errorClassName(cause), cleanMessageOf(cause)];
  return { name, message, kind, delivery, status, code, publicMessage, context };
}

/** An exception that is answered as the stored one was. `cause` is the original, while this process still has it. */
export function reviveFailure(stored: StoredFailure, cause?: unknown): Error {
  const { status, code, message, publicMessage, delivery } = stored;
  if (stored.kind === 'programming')
    return Object.defineProperty(new ProgrammingException(message, { cause }), STORED, { value: stored });
  const error =
    status < 500
      ? new BusinessException(code, publicMessage, { status, cause })
      : new SystemException(code, message, { status, publicMessage, delivery, cause });
  return Object.defineProperty(error, STORED, { value: stored });
}

/** `liveError` is the original of a stored failure, while this process still has it. */
export function reviveEnding(stored: StoredEnding, liveError: unknown): Ending {
  if (!('failure' in stored))
    return { ok: true, result: copyJson(stored.result), isResultDropped: stored.isResultDropped };
  const { failure, isInDoubt } = stored;
  const { kind, delivery } = failure;
  return finalFailure({ error: reviveFailure(failure, liveError), kind, delivery, isInDoubt });
}
