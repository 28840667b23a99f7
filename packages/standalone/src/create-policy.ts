import type {
  CircuitHandle,
  GuardedFunction,
  GuardedGenerator,
  InlinePolicyOptions,
  PolicyOptions,
  ResilienceListener,
  ResilienceSnapshot,
  RunOptions,
  WarningLogger,
} from '../../core/src/index.js';
import {
  Breakers,
  buildOperation,
  configureWritten,
  createRuntime,
  inlineSpec,
  keepRevised,
  runFunction,
  snapshotOf,
} from '../../core/src/internal.js';
import { type Classifier, ConfigurationError } from '../../errors/src/index.js';
import { boolean, classifierList, parseOptions, settingsObject } from '../../options/src/internal.js';
import { startWatchers } from '../../watchers/src/internal.js';

/** What `createPolicy` accepts. */
export interface CreatePolicyOptions<Substitute = never> extends InlinePolicyOptions<Substitute> {
  /** Where warnings go. Default `console`. */
  readonly logger?: WarningLogger;
  /** Your own rules for what an error is. They run before the built-in ones. */
  readonly classifiers?: readonly Classifier[];
  /** `false` patches nothing, so only a function that is declared `idempotent` runs again. Default `true`. */
  readonly watch?: boolean;
}

/** A set of policies with its own state. Make it once, and use it for every call to the dependency. */
export interface Policy<Substitute = never> {
  /** Guards an `async function*`, which must be given as one and not be wrapped in another function. */
  execute<Value, Return>(
    guarded: GuardedGenerator<Value, Return>,
    options?: RunOptions,
  ): AsyncGenerator<Value | Substitute, Return, undefined>;
  /** Runs the function under the policies. An abort of `signal` ends the call at once. */
  execute<Result>(guarded: GuardedFunction<Result>, options?: RunOptions): Promise<Result | Substitute>;
  /** Changes settings, and keeps circuits, slots and allowances. A wrong patch throws, and changes nothing. */
  configure(patch: PolicyOptions): void;
  /** Its circuit, or with `key` that key's, to read, force or reset. */
  breaker(key?: string): CircuitHandle;
  /** Listens to its events. Returns the function that stops listening. */
  onEvent(listener: ResilienceListener): () => void;
  /** The present state of its breaker and bulkhead. */
  snapshot(): ResilienceSnapshot;
  /** Ends its waits and timers. The watchers stop once no policy or app is left to use them. */
  dispose(): void;
}

const runtimeSchema = settingsObject({ classifiers: classifierList, watch: boolean });

/** Guards functions with no Nest. A wrong option throws here. */
export function createPolicy<Substitute = never>({
  logger = console,
  classifiers,
  watch,
  ...options
}: CreatePolicyOptions<Substitute>): Policy<Substitute> {
  const settings = parseOptions(runtimeSchema, { classifiers, watch }, 'createPolicy');
  const runtime = createRuntime(logger, settings, startWatchers);
  void runtime.watchers?.findClients([]);
  const spec = inlineSpec(options, 'createPolicy');
  // Under a name, its state is found again after `configure`.
  const operation = keepRevised(buildOperation(runtime, { ...spec, policy: spec.operation }));
  return {
    execute: ((guarded: GuardedFunction<unknown>, given?: RunOptions) =>
      runFunction(operation, guarded, given)) as Policy<Substitute>['execute'],
    configure: (patch) => configureWritten(operation, patch, 'configure'),
    breaker(key) {
      const [breaker] = runtime.stateOf(Breakers).registry.all();
      if (breaker) return breaker.handle(key);
      throw new ConfigurationError(
        `${operation.name}: it has no circuit; add circuitBreaker: {} to its options.`,
      );
    },
    onEvent: (listener) => runtime.events.subscribe(listener),
    snapshot: () => snapshotOf(runtime),
    dispose() {
      runtime.closing.raise();
      runtime.dispose();
    },
  };
}
