import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Ledger } from '../ledger/ledger.js';

/** The request that the app is serving. */
export interface WatchedRequest {
  readonly id: string;
  /** Told of each error status that a dependency gives it, so that this is never taken for the app's own. */
  noteAnswer?(status: number): void;
}

/** What a watcher can learn of the code that is running. */
export interface WatchContext {
  ledger(): Ledger | undefined;
  request(): WatchedRequest | undefined;
  /** Makes a callback run where this is called, and not wherever its connection was opened. */
  bind<Args extends unknown[], Result>(
    callback: (...args: Args) => Result,
    before: ((...args: Args) => unknown) | undefined,
  ): (...args: Args) => Result;
}

export type Stop = () => void;

/** Writes what one kind of client sends into the ledger. It changes no result, and throws nothing. */
export interface Watcher {
  readonly name: string;
  /** With nothing to stop, its client is not installed. */
  start(context: WatchContext): Stop[];
}

export function listen<Message>(channel: string, listener: (message: Message) => void): Stop {
  const onMessage = (message: unknown): void => listener(message as Message);
  subscribe(channel, onMessage);
  return () => unsubscribe(channel, onMessage);
}

/** Follows a tracing channel. `begin` returns what to do when the operation has its outcome. */
export function follow<Trace extends object>(
  channel: string,
  begin: (trace: Trace) => (() => void) | undefined,
): Stop[] {
  const endings = new WeakMap<Trace, (() => void) | undefined>();
  const end = (trace: Trace): void => {
    endings.get(trace)?.();
    endings.delete(trace);
  };
  return [
    listen<Trace>(`tracing:${channel}:start`, (trace) => void endings.set(trace, begin(trace))),
    listen(`tracing:${channel}:error`, end),
    listen(`tracing:${channel}:asyncStart`, end),
  ];
}

export type Method<Self> = (this: Self, ...args: unknown[]) => unknown;

/** Wraps a method. If another tool has wrapped ours by the time that it stops, ours stays and does nothing. */
export function wrap<Self>(
  prototype: object,
  name: string,
  around: (self: Self, args: unknown[], original: Method<Self>) => unknown,
): Stop {
  const parent = Object.getPrototypeOf(prototype) as object | null;
  // Where it is declared, so that sibling classes are watched too.
  if (parent && !Object.hasOwn(prototype, name)) return wrap(parent, name, around);
  const original = Reflect.get(prototype, name) as Method<Self> | undefined;
  if (!original) return () => undefined;
  let isActive = true;
  function wrapper(this: Self, ...args: unknown[]): unknown {
    return isActive ? around(this, args, original!) : original!.apply(this, args);
  }
  Reflect.set(prototype, name, wrapper);
  return () => {
    isActive = false;
    if (Reflect.get(prototype, name) === wrapper) Reflect.set(prototype, name, original);
  };
}
