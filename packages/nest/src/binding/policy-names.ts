import { Logger } from '@nestjs/common';
import { ConfigurationError } from '../../../core/src/index.js';
import { type OperationSpec, policyNameOf, type Runtime } from '../../../core/src/internal.js';
import { nearestName } from '../../../options/src/internal.js';
import { LOG_CONTEXT } from '../log/log-context.js';
import type { GuardedMethod } from './guarded-method.js';

export function requirePolicy(runtime: Runtime, name: string, place: string): void {
  if (runtime.policies.has(name)) return;
  const nearest = nearestName(name, runtime.policies.keys());
  const fix = nearest ? `use "${nearest}"` : 'add it to policies in ResilienceModule.forRoot()';
  throw new ConfigurationError(`${place}: there is no policy named ${JSON.stringify(name)}; ${fix}.`);
}

/** `@Resilient` needs its policy. Another decorator's name may only share state, so a near miss is a warning. */
export function checkPolicyNames(spec: OperationSpec, runtime: Runtime): void {
  if (spec.policy !== undefined) requirePolicy(runtime, spec.policy, `@Resilient on ${spec.operation}`);

  for (const [policy, written = []] of Object.entries(spec.options))
    for (const { name } of written) warnOfNearMiss(runtime, name, spec.placeOf(policy));
}

export function warnOfNearMiss(runtime: Runtime, name: string | undefined, place: string): void {
  if (name === undefined || runtime.policies.has(name)) return;
  const nearest = nearestName(name, runtime.policies.keys());
  if (nearest)
    runtime.warnings.once(
      place,
      () => `${place}: name is "${name}", which is not in policies. Did you mean "${nearest}"?`,
    );
}

export function warnIfUnbound(spec: OperationSpec, method: GuardedMethod): void {
  const name = policyNameOf(spec);
  if (name === undefined || method.warnedUnbound) return;
  method.warnedUnbound = true;
  new Logger(LOG_CONTEXT).warn(
    `${spec.operation} names the policy "${name}", but this instance belongs to no app, so only its inline ` +
      'options apply. Import ResilienceModule.forRoot(); if your own code makes the instance, pass it to ResilienceService.bind().',
  );
}
