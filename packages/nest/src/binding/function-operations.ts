import { createHash } from 'node:crypto';
import type { Operation } from '../../../core/src/call/operation.js';
import { ConfigurationError } from '../../../core/src/options/configuration-error.js';
import type { Blueprint } from '../../../core/src/policy/blueprint.js';
import { buildOperation } from '../../../core/src/policy/build-operation.js';
import {
  type GuardedFunction,
  inlineBlueprint,
  type InlinePolicyOptions,
} from '../../../core/src/policy/inline-policy.js';
import type { Runtime } from '../../../core/src/runtime/runtime.js';
import { requirePolicy } from './policy-names.js';

const PLACE = 'ResilienceService.execute';

/** The operations behind `ResilienceService.execute`. */
export class FunctionOperations {
  /** Two per configured policy: idempotent or not. */
  private readonly byName = new Map<string, Operation>();
  private readonly blueprints = new WeakMap<object, Blueprint>();

  constructor(private readonly runtime: Runtime) {}

  named(name: string, idempotent: boolean): Operation {
    const key = `${idempotent} ${name}`;
    let operation = this.byName.get(key);
    if (!operation) {
      requirePolicy(this.runtime, name, PLACE);
      operation = buildOperation(this.runtime, {
        operation: name,
        policy: name,
        idempotent,
        adoptsState: true,
        placeOf: (kind) => `policies.${name}.${kind}`,
      });
      this.byName.set(key, operation);
    }
    return operation;
  }

  inline(
    options: InlinePolicyOptions<unknown>,
    guarded: GuardedFunction<unknown>,
    idempotent: boolean | undefined,
  ): Operation {
    let blueprint = this.blueprints.get(options);
    if (!blueprint) {
      blueprint = inlineBlueprint(options, PLACE);
      if (blueprint.fallbacks?.[0]?.stale) {
        throw new ConfigurationError(
          `${PLACE}: fallback.stale needs the arguments for its key; use @Fallback on a method.`,
        );
      }
      if (blueprint.policy === undefined) blueprint = namedAfterCallSite(blueprint, guarded);
      this.blueprints.set(options, blueprint);
    }
    return buildOperation(this.runtime, { ...blueprint, idempotent: idempotent ?? blueprint.idempotent });
  }
}

/** Options written at the call are a new object each time. Without a lasting name their breaker would never open. */
function namedAfterCallSite(blueprint: Blueprint, guarded: GuardedFunction<unknown>): Blueprint {
  const site = JSON.stringify([
    blueprint.circuitBreaker,
    blueprint.bulkhead,
    blueprint.rateLimit,
    guarded.name,
    String(guarded),
  ]);
  const name = `execute#${createHash('sha256').update(site).digest('hex').slice(0, 8)}`;
  return { ...blueprint, policy: name, operation: name };
}
