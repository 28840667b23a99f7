import { Logger } from '@nestjs/common';
import { ConfigurationError } from '../../../core/src/options/configuration-error.js';
import { nearestName } from '../../../core/src/options/nearest-name.js';
import { type Blueprint, POLICY_KINDS, policyNameOf } from '../../../core/src/policy/blueprint.js';
import type { Runtime } from '../../../core/src/runtime/runtime.js';
import { LOG_CONTEXT } from '../log-context.js';
import type { GuardedMethod } from './guarded-method.js';

export function requirePolicy(runtime: Runtime, name: string, place: string): void {
  if (runtime.policies.has(name)) return;
  const nearest = nearestName(name, runtime.policies.keys());
  const fix = nearest ? `use "${nearest}"` : 'add it to policies in ResilienceModule.forRoot()';
  throw new ConfigurationError(`${place}: there is no policy named ${JSON.stringify(name)}; ${fix}.`);
}

/** `@Resilient` needs its policy. Another decorator's name may only share state, so a near miss is a warning. */
export function checkPolicyNames(blueprint: Blueprint, runtime: Runtime): void {
  if (blueprint.policy !== undefined)
    requirePolicy(runtime, blueprint.policy, `@Resilient on ${blueprint.operation}`);

  for (const kind of POLICY_KINDS) warnOfNearMiss(runtime, blueprint[kind]?.name, blueprint.placeOf(kind));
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

export function warnIfUnbound(blueprint: Blueprint, method: GuardedMethod): void {
  const name = policyNameOf(blueprint);
  if (name === undefined || method.warnedUnbound) return;
  method.warnedUnbound = true;
  new Logger(LOG_CONTEXT).warn(
    `${blueprint.operation} names the policy "${name}", but this instance belongs to no app, so only its inline ` +
      'options apply. Import ResilienceModule.forRoot(); if your own code makes the instance, pass it to ResilienceService.bind().',
  );
}
