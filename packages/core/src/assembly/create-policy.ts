import type { Classifier } from '../errors/classify/classifier.js';
import { classifierList } from '../options/classifiers.js';
import { parseOptions, settingsObject } from '../options/parse-options.js';
import { boolean } from '../options/values.js';
import type { WarningLogger } from '../pipeline/warnings.js';
import { buildOperation } from './build-operation.js';
import { createRuntime, type ResilienceSnapshot, snapshotOf } from './create-runtime.js';
import {
  type GuardedFunction,
  type InlinePolicyOptions,
  inlineSpec,
  runFunction,
  type RunOptions,
} from './inline-policy.js';
import type { ResilienceListener } from './resilience-event.js';

/** What `createPolicy` accepts. */
export interface CreatePolicyOptions<Substitute = never> extends InlinePolicyOptions<Substitute> {
  /** Where warnings go. Default `console`. */
  readonly logger?: WarningLogger;
  /** Your own rules for what an error is. They run before the built-in ones. */
  readonly classifiers?: readonly Classifier[];
  /** `false` leaves database drivers unwatched. Default `true`. */
  readonly watch?: boolean;
}

/** A set of policies with its own state. Make it once, and use it for every call to the dependency. */
export interface Policy<Substitute = never> {
  /** Runs the function under the policies. An abort of `signal` ends the call at once. */
  execute<Result>(guarded: GuardedFunction<Result>, options?: RunOptions): Promise<Result | Substitute>;
  /** Listens to its events. Returns the function that stops listening. */
  onEvent(listener: ResilienceListener): () => void;
  /** The present state of its breaker and bulkhead. */
  snapshot(): ResilienceSnapshot;
}

/** Guards functions with no Nest. A wrong option throws here. */
export function createPolicy<Substitute = never>({
  logger = console,
  classifiers,
  watch,
  ...options
}: CreatePolicyOptions<Substitute>): Policy<Substitute> {
  const runtime = createRuntime(
    logger,
    parseOptions(
      settingsObject({ classifiers: classifierList, watch: boolean }),
      { classifiers, watch },
      'createPolicy',
    ),
  );
  const operation = buildOperation(runtime, inlineSpec(options, 'createPolicy'));
  return {
    execute: <Result>(guarded: GuardedFunction<Result>, given?: RunOptions) =>
      runFunction(operation, guarded, given) as Promise<Result | Substitute>,
    onEvent: (listener) => runtime.events.subscribe(listener),
    snapshot: () => snapshotOf(runtime),
  };
}
