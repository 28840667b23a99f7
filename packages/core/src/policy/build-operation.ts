import { Operation } from '../call/operation.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Blueprint, policyNameOf } from './blueprint.js';
import { ChainParts } from './chain-parts.js';

/** Builds the chain. The order here is the order of every call, however its decorators are stacked. */
export function buildOperation(runtime: Runtime, blueprint: Blueprint): Operation {
  const parts = new ChainParts(runtime, blueprint);
  const chain = [
    parts.fallback(),
    parts.totalTimeout(),
    parts.retry(),
    parts.circuitBreaker(),
    ...parts.rateLimits(),
    parts.bulkhead(),
    parts.attemptTimeout(),
    parts.fault(),
  ];

  const name = policyNameOf(blueprint);
  const configured = name === undefined ? undefined : runtime.policies.get(name);
  const traits = {
    name: blueprint.operation,
    policy: name ?? blueprint.operation,
    idempotent: blueprint.idempotent === true,
    defers: blueprint.fallbacks?.some(({ defer }) => defer) === true,
    tool: blueprint.tool,
    settings: parts.settings,
    describeArgs: blueprint.describeArgs ?? configured?.describeArgs ?? runtime.defaults.describeArgs,
  };
  return new Operation(
    runtime,
    traits,
    chain.filter((part) => part !== undefined),
  );
}
