import type { Operation } from '../operation/operation.js';
import type { AuditedMethod, StageAudit } from '../operation/policy-definition.js';
import { effectiveSettingsOf, isSwitchedOn } from './build-operation.js';
import { POLICIES } from './policy-list.js';

/** What the policies say of one guarded method. */
export interface OperationAudit {
  /** One for each policy, in the order of the audit's table. */
  readonly cells: readonly Pick<StageAudit, 'title' | 'summary'>[];
  readonly problems: readonly { readonly rule: string; readonly message: string }[];
}

export function auditOperation(operation: Operation, isRoute: boolean): OperationAudit {
  const { runtime, spec, stages } = operation;
  const method: AuditedMethod = {
    isRoute,
    isSupervised: spec.isSupervised === true,
    timeout: effectiveSettingsOf(operation).timeout,
    has: (policy) => isSwitchedOn(runtime, spec, policy),
  };
  const cells = POLICIES.flatMap(({ name }) => stages.get(name)?.audit ?? []);
  const problems = cells
    .flatMap((audit) => Object.entries(audit.problems?.(method) ?? {}))
    .flatMap(([rule, found]) => [found].flat().flatMap((message) => (message ? { rule, message } : [])));
  return { cells, problems };
}
