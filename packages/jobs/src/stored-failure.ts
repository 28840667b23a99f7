import { read } from '../../core/src/classify/thrown-value.js';
import { BusinessException } from '../../core/src/exceptions/business.exception.js';
import { ProgrammingException } from '../../core/src/exceptions/programming.exception.js';
import { SystemException } from '../../core/src/exceptions/system.exception.js';
import { unwrapTool } from '../../core/src/exceptions/tool-execution.exception.js';
import { failureContext } from '../../core/src/failure/failure-context.js';
import type { StoredFailure } from '../../core/src/jobs/dead-letters.js';
import type { JobHost } from '../../core/src/jobs/jobs.js';
import type { TaskFailure } from '../../core/src/jobs/task.js';
import { errorClassName } from '../../core/src/runtime/warnings.js';
import { toPlainJson } from '../../nest/src/errors/envelope.js';
import { cleanMessageOf } from '../../nest/src/log/clean-message.js';

const STORED = Symbol('the stored failure that an error stands for');

/** Like a log entry, it holds only fields that are known to be safe. */
export function storeFailure(
  error: unknown,
  host: JobHost,
  known?: Pick<TaskFailure, 'kind' | 'delivery'>,
): StoredFailure {
  const stored = read(error, STORED) as StoredFailure | undefined;
  if (stored) return stored;

  const { kind, delivery } = known ?? host.runtime.diagnose(error);
  const { status, code, message: publicMessage } = host.answerTo(error);
  const found = failureContext(error);
  const context = found && (toPlainJson({ ...found, originalError: undefined }) as StoredFailure['context']);
  const cause = unwrapTool(error);
  return {
    name: errorClassName(cause),
    message: cleanMessageOf(cause),
    kind,
    delivery,
    status,
    code,
    publicMessage,
    context,
  };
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
