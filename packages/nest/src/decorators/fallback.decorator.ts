import type { FallbackCondition, FallbackHandler, FallbackOptions } from '../../../core/src/index.js';
import { toFallbackLongForm } from '../../../core/src/internal.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Answers when the call has failed for a `system` reason, after any retries: from a method of the same
 * class, a function, `{ value }`, `{ stale }` or `{ defer }`. Several are tried from the top.
 */
export function Fallback(
  source: string | FallbackHandler | FallbackOptions,
  condition?: FallbackCondition,
): AsyncMethodDecorator {
  return declare(
    'Fallback',
    condition ? { ...(toFallbackLongForm(source) as object), ...condition } : source,
  );
}
