import { type Classifier, ConfigurationError } from '../../../errors/src/index.js';
import { classifyFully, errorClassName, type FullVerdict } from '../../../errors/src/internal.js';
import { dependencyList, type RunningWatchers, type StartWatchers } from '../../../ledger/src/internal.js';
import { combineClassifiers } from '../../../options/src/internal.js';
import { Flag, processWide } from '../../../platform/src/internal.js';
import { asyncContext } from '../context/async-context.js';
import { EventBus } from '../events/event-bus.js';
import { type WarningLogger, Warnings } from '../events/warnings.js';
import type { TenantOptions } from './tenant.options.js';
import { UnawaitedFailures } from './unawaited-failures.js';

/** What a policy keeps for a whole app. */
export interface PolicyState {
  /** Its part of the app's snapshot. */
  snapshot?(): object;
  start?(): Promise<void>;
  /** Clears what the state has learned from calls. */
  reset?(): void;
  dispose?(): void | Promise<void>;
}

/** It reads from the app's settings only the keys that it declares. */
export type StateClass<State> = new (runtime: Runtime<never>) => State;

/** Options by policy, as in `policies[name]` and `defaults`. */
export type NamedSettings = Readonly<Record<string, object | undefined>>;

export interface RuntimeSettings {
  readonly defaults?: NamedSettings | undefined;
  readonly policies?: Readonly<Record<string, NamedSettings>> | undefined;
  readonly classifiers?: readonly Classifier[] | undefined;
  readonly watch?: boolean | undefined;
  readonly tenant?: TenantOptions | undefined;
  /** The runtime of an instance that was made with `new`. It is watched until an app or policy says `watch: false`. */
  readonly hasNoApp?: boolean;
}

const shared = processWide('unwatched-runtimes', () => ({
  /** The open apps and policies that have `watch: false`. */
  unwatched: new Set<object>(),
  /** The one use of the watchers that all instances with no app share. */
  withoutApp: undefined as RunningWatchers | undefined,
}));

/** What one app's policies share. The watchers, the async context and the list of dependencies are the process's. */
export class Runtime<Settings = object> {
  readonly defaults: NamedSettings;
  readonly policies: Map<string, NamedSettings>;
  readonly warnings: Warnings;
  readonly unawaitedFailures: UnawaitedFailures;
  /** Raised as the app closes, which ends the waits of calls that have no client. */
  readonly closing = new Flag();
  readonly events = new EventBus((fault) =>
    this.warnings.everyMinute(
      'listener',
      () => `An event listener threw ${errorClassName(fault)}; no call was affected.`,
    ),
  );
  readonly dependencies = dependencyList;

  /** How often `reset` ran. State that is in no list, such as stale results, checks this count. */
  resets = 0;

  private readonly states = new Map<StateClass<object>, PolicyState>();
  private readonly classifier: Classifier | undefined;
  private readonly startedWatchers: RunningWatchers | undefined;

  constructor(
    logger: WarningLogger,
    readonly settings: RuntimeSettings & Settings,
    startWatchers: StartWatchers,
  ) {
    this.defaults = settings.defaults ?? {};
    this.policies = new Map(Object.entries(settings.policies ?? {}));
    this.warnings = new Warnings(logger);
    this.unawaitedFailures = new UnawaitedFailures(this.warnings);
    if (settings.watch === false) {
      shared.unwatched.add(this);
      shared.withoutApp?.stop();
      shared.withoutApp = undefined;
    } else if (!settings.hasNoApp) this.startedWatchers = startWatchers(asyncContext);
    else if (shared.unwatched.size === 0)
      this.startedWatchers = shared.withoutApp ??= startWatchers(asyncContext);
    this.classifier =
      settings.classifiers &&
      combineClassifiers(settings.classifiers, (index, fault) => this.warnOfSkippedClassifier(index, fault));
  }

  /** `undefined` under `watch: false`, and in a process that cannot be watched. */
  get watchers(): RunningWatchers | undefined {
    const wereStopped = this.settings.hasNoApp && this.startedWatchers !== shared.withoutApp;
    return wereStopped ? undefined : this.startedWatchers;
  }

  /** The app's one instance of this class, which is made on first use. */
  stateOf<State extends object>(type: StateClass<State>): State {
    if (!this.states.has(type)) this.states.set(type, new type(this as unknown as Runtime<never>));
    return this.states.get(type) as State;
  }

  classify(error: unknown): FullVerdict {
    return classifyFully(error, this.classifier);
  }

  async start(): Promise<void> {
    for (const state of this.states.values()) await state.start?.();
  }

  /** For a rehearsal, whose runs must not bear on each other. */
  reset(): void {
    this.resets += 1;
    for (const state of this.states.values()) state.reset?.();
  }

  /** Lets go of timers and subscriptions, once the last calls have drained. Resolves when connections are closed too. */
  async dispose(): Promise<void> {
    const closing = [...this.states.values()].map(async (state) => state.dispose?.());
    this.watchers?.stop();
    shared.unwatched.delete(this);
    await Promise.allSettled(closing);
  }

  private warnOfSkippedClassifier(index: number, fault: unknown): void {
    const problem =
      fault instanceof ConfigurationError ? fault.message : `it threw ${errorClassName(fault)}.`;
    this.warnings.everyMinute(
      `classifier ${index}`,
      () => `classifiers[${index}] was passed over; ${problem}`,
    );
  }
}
