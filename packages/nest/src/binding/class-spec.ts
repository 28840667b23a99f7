import { isSwitchedOn, type OperationSpec, POLICIES, type Runtime } from '../../../core/src/internal.js';
import { answersByItself } from '../compat/route-metadata.js';
import type { GuardedMethod } from './guarded-method.js';

interface CoveredMethod {
  readonly method: GuardedMethod;
  /** The instance, or the prototype of a scoped provider. It has one breaker, one pool and one budget. */
  readonly subject: object;
  readonly runtime: Runtime;
  /** Applies the method's decorators that are no built-in policy, such as `@Tool`. */
  readonly amend: (spec: OperationSpec) => OperationSpec;
}

/** The policies that a class can have, by a decorator or through `@Resilient`. */
const CLASS_POLICIES = POLICIES.filter(({ namedSchema }) => namedSchema).map(({ name }) => name);
const REPEATING = POLICIES.filter(({ mayRepeatOrReplace }) => mayRepeatOrReplace).map(({ name }) => name);
const CALLING = POLICIES.filter(({ callsDependency }) => callsDependency).map(({ name }) => name);

/** Adds each policy of the class that the method does not have itself. */
export function withClassPolicies(
  written: OperationSpec,
  ofClass: OperationSpec,
  { method, subject, runtime, amend }: CoveredMethod,
): OperationSpec {
  const usesClassName = written.policy === undefined && ofClass.policy !== undefined;
  const spec = amend({ ...written, policy: written.policy ?? ofClass.policy });
  const own = usesClassName ? { ...spec, policy: undefined } : spec;
  const isOwn = (policy: string): boolean => isSwitchedOn(runtime, own, policy);

  // A handler that sends its own response cannot run twice, which is no reason to refuse the whole class.
  const switchedOff = answersByItself(method) ? REPEATING.filter((policy) => !isOwn(policy)) : [];
  const names = new Set(CLASS_POLICIES.filter((policy) => !isOwn(policy)));
  const options = { ...spec.options };
  const stateOwners = new Map<string, { label: string; identity: object }>();
  for (const policy of CLASS_POLICIES) {
    const [given] = ofClass.options[policy] ?? [];
    if (isOwn(policy)) {
      if (usesClassName) stateOwners.set(policy, { label: spec.operation, identity: spec });
    } else if (given && !switchedOff.includes(policy)) {
      options[policy] = [{ ...given, name: given.name ?? ofClass.policy }];
      stateOwners.set(policy, { label: ofClass.operation, identity: subject });
    }
  }

  // The method's own retry or breaker brings a time limit with it, unless the class has set one.
  if (CALLING.some(isOwn) && !isSwitchedOn(runtime, ofClass, 'timeout')) names.delete('timeout');
  if (names.has('timeout')) names.add('totalTimeout');
  return {
    ...spec,
    options,
    classPolicies: {
      label: isOwn('circuitBreaker') ? spec.operation : ofClass.operation,
      names,
      switchedOff,
      stateOwners,
    },
    placeOf: (policy) =>
      (names.has(policy) && isSwitchedOn(runtime, ofClass, policy) ? ofClass : spec).placeOf(policy),
  };
}
