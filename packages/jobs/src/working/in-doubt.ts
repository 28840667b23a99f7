import { SystemException } from '../../../core/src/index.js';
import type { Task, TaskFailure } from '../../../tools/src/internal.js';

export const inDoubt = (error: unknown): TaskFailure => ({
  ok: false,
  error,
  kind: 'system',
  delivery: 'unknown',
  isTransient: false,
  mayRepeat: false,
  isInDoubt: true,
});

export function workerLost({ name }: Task): SystemException {
  return new SystemException(
    'WORKER_LOST',
    `The worker died while it ran ${name}, which may have been done`,
    { delivery: 'unknown' },
  );
}
