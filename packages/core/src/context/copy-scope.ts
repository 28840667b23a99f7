import { NO_CONTEXT } from '../../../ledger/src/internal.js';
import { currentScope, kindOf, newScope, type Scope } from './scope.js';

/** The current scope as a plain object, to which a field can be added. */
export function copyOfScope(): Scope {
  const scope = currentScope();
  const { request, attempt, ledger, failures, context } = scope ?? { ...newScope(), context: NO_CONTEXT };
  return { request, attempt, ledger, failures, context, kind: kindOf(scope) };
}
