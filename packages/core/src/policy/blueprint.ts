import type { ParsedBulkhead } from '../bulkhead/bulkhead.options.js';
import type { ToolTraits } from '../call/operation.js';
import type { ParsedCircuitBreaker } from '../circuit-breaker/circuit-breaker.options.js';
import { firstFound } from '../classify/table.js';
import type { ParsedFallback } from '../fallback/fallback.options.js';
import { overlay } from '../options/parse-options.js';
import type { ParsedRateLimit } from '../rate-limit/rate-limit.options.js';
import type { ParsedRetry } from '../retry/retry.options.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Claim } from '../runtime/state-registry.js';
import type { ParsedTimeout } from '../timeout/timeout.options.js';

export interface InlineOptions {
  readonly retry?: ParsedRetry;
  readonly timeout?: ParsedTimeout;
  readonly circuitBreaker?: ParsedCircuitBreaker;
  readonly bulkhead?: ParsedBulkhead;
  readonly rateLimit?: ParsedRateLimit;
}

export const POLICY_KINDS = ['retry', 'timeout', 'circuitBreaker', 'bulkhead', 'rateLimit'] as const;

export type PolicyKind = (typeof POLICY_KINDS)[number];

/** All that a user said about one operation. */
export interface Blueprint extends InlineOptions {
  readonly operation: string;
  /** Applies every policy configured under this name, and is the name of any that has none. */
  readonly policy?: string;
  readonly idempotent?: boolean;
  /** Those stacked below the first. */
  readonly furtherRateLimits?: readonly ParsedRateLimit[];
  readonly fallbacks?: readonly ParsedFallback[];
  readonly describeArgs?: (...args: never[]) => unknown;
  readonly tool?: ToolTraits;
  /** Uses the state that the name already has, though a decorator gave it other settings. */
  readonly adoptsState?: boolean;
  /** Where the user wrote this part, for error messages. */
  placeOf(kind: PolicyKind | 'fallback'): string;
}

/** One policy of an operation, with its layers of settings merged. */
export interface Resolved<Kind extends PolicyKind> extends Claim {
  readonly options: NonNullable<InlineOptions[Kind]>;
}

/** The name that an operation goes by in events and metrics. */
export function policyNameOf(blueprint: Blueprint): string | undefined {
  return (
    blueprint.policy ??
    blueprint.circuitBreaker?.name ??
    firstFound(POLICY_KINDS, (kind) => blueprint[kind]?.name)
  );
}

export function isSwitchedOn(runtime: Runtime, blueprint: Blueprint, kind: PolicyKind): boolean {
  const configured = blueprint.policy === undefined ? undefined : runtime.policies.get(blueprint.policy);
  return (blueprint[kind] ?? configured?.[kind]) !== undefined;
}

/** Inline options win over `policies[name]`, which wins over `defaults`. */
export function resolve<Kind extends PolicyKind>(
  runtime: Runtime,
  blueprint: Blueprint,
  kind: Kind,
  name = blueprint[kind]?.name ?? blueprint.policy,
): Resolved<Kind> {
  const configured = name === undefined ? undefined : runtime.policies.get(name);
  return {
    name,
    label: name ?? blueprint.operation,
    place: blueprint.placeOf(kind),
    adopts: blueprint.adoptsState === true,
    options: overlay<object>(runtime.defaults[kind], configured?.[kind], blueprint[kind]),
  };
}
