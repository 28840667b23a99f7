import { ConfigurationError } from '../../../errors/src/index.js';
import { overlay, parseOptions } from '../../../options/src/internal.js';
import { currentRequestId } from '../context/scope.js';
import type { Operation } from '../operation/operation.js';
import { Revisables } from '../runtime/revision.js';
import type { NamedSettings, Runtime } from '../runtime/runtime.js';
import { policySchema } from './policy.options.js';

export interface ConfigureEvent {
  readonly type: 'configured';
  /** The keys of the patch, such as `'retry'`. */
  readonly changed: readonly string[];
}

/** Lays a patch over a named policy's settings. */
export function configureNamed(runtime: Runtime, policy: string, input: unknown, place: string): void {
  const before = runtime.policies.get(policy)!;
  const patch = parsePatch(input, place);
  const merged = Object.entries(patch).map(([kind, given]) => [kind, overlay(before[kind], given)] as const);
  runtime.policies.set(policy, { ...before, ...Object.fromEntries(merged) });
  applyPatch(runtime, policy, patch, () => runtime.policies.set(policy, before));
}

/** Lays a patch over the options that were written for one operation. */
export function configureWritten({ runtime, spec, policy }: Operation, input: unknown, place: string): void {
  const options = spec.options as Record<string, readonly object[] | undefined>;
  const patch = parsePatch(input, place);
  const before = Object.fromEntries(Object.keys(patch).map((kind) => [kind, options[kind]]));
  for (const [kind, given] of Object.entries(patch)) options[kind] = [overlay(options[kind]?.[0], given)];
  applyPatch(runtime, policy, patch, () => Object.assign(options, before));
}

function parsePatch(input: unknown, place: string): NamedSettings {
  const patch = overlay(parseOptions(policySchema, input, place));
  if (!patch.describeArgs) return patch;
  throw new ConfigurationError(`${place}: describeArgs cannot change while the app runs; restart with it.`);
}

function applyPatch(runtime: Runtime, policy: string, patch: NamedSettings, undo: () => void): void {
  runtime.stateOf(Revisables).revise(undo);
  runtime.events.emit<ConfigureEvent>({
    type: 'configured',
    changed: Object.keys(patch),
    policy,
    operation: policy,
    requestId: currentRequestId(),
  });
}
