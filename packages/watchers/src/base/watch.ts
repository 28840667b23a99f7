import { type Channel, channel, subscribe, unsubscribe } from 'node:diagnostics_channel';
import {
  type AsyncContext,
  dependencyList,
  type EndCall,
  type StepMarker,
  type RemoteCall,
  Step,
  type StepKind,
  type StepName,
} from '../../../ledger/src/internal.js';
import {
  type Around,
  isObject,
  type Method,
  nodeGlobal,
  sharedKey,
  type Stop,
  wrap,
} from '../../../platform/src/internal.js';
import { type Outcome, whenSettled } from './outcome.js';

const KEPT = Symbol.for(sharedKey('channels'));

/** When Node 20 collects a channel, it may forget a newer one of that name, whose client then goes unheard. */
const retainedChannels = ((nodeGlobal as { [KEPT]?: Set<object> })[KEPT] ??= new Set());

function retainedChannel(name: string): Channel {
  const named = channel(name);
  retainedChannels.add(named);
  return named;
}

/** What a watcher does about one traced operation. */
export interface TraceHandler {
  readonly marker?: StepMarker;
  end?(): void;
}

/** The tools of one running watcher. Every patch made through them is undone when the watcher stops. */
export class Watch {
  /** Whether the watcher's client is loaded and patched. */
  isActive = false;
  private readonly stops: Stop[] = [];
  private readonly wrapped = new WeakMap<object, Set<PropertyKey>>();
  private readonly states = new Map<new (watch: Watch) => object, object>();

  constructor(readonly context: AsyncContext) {}

  /** One instance of this class, which all the files of the watcher share. */
  stateOf<State extends object>(type: new (watch: Watch) => State): State {
    if (!this.states.has(type)) this.states.set(type, new type(this));
    return this.states.get(type) as State;
  }

  /** A step of the running attempt, if there is one. */
  step(name: StepName, kind: StepKind): Step | undefined {
    const ledger = this.context.ledger();
    return ledger && new Step(ledger, name, kind);
  }

  /** Counts a call of a dependency, guarded or not. */
  recordCall(call: RemoteCall): EndCall | undefined {
    return dependencyList.recordCall(call, this.context.caller());
  }

  /** Wraps each of these methods that the target has, once. */
  wrap<Self = object>(target: unknown, names: string | readonly string[], around: Around<Self>): void {
    if (!isObject(target)) return;
    const wrapped = this.wrapped.get(target) ?? new Set();
    this.wrapped.set(target, wrapped);
    for (const name of [names].flat()) {
      const stop = wrapped.has(name) ? undefined : wrap(target, name, around);
      wrapped.add(name);
      if (stop) this.onStop(stop);
      this.isActive ||= stop !== undefined;
    }
  }

  /** Makes each call of these methods one step, which lasts until its callback or promise. */
  wrapAsStep(target: unknown, names: string | readonly string[], name: StepName, kind: StepKind): void {
    this.wrap(target, names, (self, args, original) => {
      const step = this.step(name, kind);
      return step
        ? this.run(self, args, original, (error) => step.finish(error))
        : original.apply(self, args);
    });
  }

  /** Calls a client's method outside the attempt's context, and reports the result of its callback or promise. */
  run<Self>(
    self: Self,
    args: unknown[],
    method: Method<Self>,
    outcome: Outcome,
    marker?: StepMarker,
  ): unknown {
    const last = args.at(-1);
    const hasCallback = typeof last === 'function';
    const given = hasCallback ? args.with(-1, this.context.bind(last as Outcome, outcome)) : args;
    try {
      const result = this.context.hide(() => method.apply(self, given), marker);
      return hasCallback ? result : whenSettled(result, outcome);
    } catch (error) {
      outcome(error);
      throw error;
    }
  }

  listen<Message>(name: string, listener: (message: Message) => void): void {
    const onMessage = (message: unknown): void => listener(message as Message);
    retainedChannel(name);
    subscribe(name, onMessage);
    this.onStop(() => unsubscribe(name, onMessage));
  }

  /** Follows a tracing channel. With `hides`, the traced code is the client's own, and no attempt's. */
  follow<Trace extends object>(
    name: string,
    { hides }: { readonly hides: boolean },
    begin: (trace: Trace) => TraceHandler | undefined,
  ): void {
    const followed = new WeakMap<object, TraceHandler | undefined>();
    const start = (trace: object): StepMarker | undefined => {
      const following = begin(trace as Trace);
      this.isActive = true;
      followed.set(trace, following);
      return following?.marker;
    };
    const end = (trace: Trace): void => {
      followed.get(trace)?.end?.();
      followed.delete(trace);
    };
    if (hides) this.onStop(this.context.hideTraced(retainedChannel(`tracing:${name}:start`), start));
    else this.listen(`tracing:${name}:start`, start);
    this.listen(`tracing:${name}:error`, end);
    this.listen(`tracing:${name}:asyncStart`, end);
  }

  onStop(stop: Stop): void {
    this.stops.push(stop);
  }

  stop(): void {
    for (const stop of this.stops.splice(0).toReversed()) stop();
  }
}
