import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Ledger } from './ledger.js';

/** What a watcher can learn of the code that is running. */
export interface WatchContext {
  ledger(): Ledger | undefined;
  requestId(): string | undefined;
  /** Makes a callback run where this is called, and not wherever its connection was opened. */
  bind<Args extends unknown[], Result>(callback: (...args: Args) => Result): (...args: Args) => Result;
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

export type Method<Self> = (this: Self, ...args: unknown[]) => unknown;

/** Wraps a method. If another tool has wrapped ours by the time that it stops, ours stays and does nothing. */
export function wrap<Self>(
  prototype: object,
  name: string,
  around: (self: Self, args: unknown[], original: Method<Self>) => unknown,
): Stop {
  const original = Reflect.get(prototype, name) as Method<Self>;
  let isActive = true;
  function wrapper(this: Self, ...args: unknown[]): unknown {
    return isActive ? around(this, args, original) : original.apply(this, args);
  }
  Reflect.set(prototype, name, wrapper);
  return () => {
    isActive = false;
    if (Reflect.get(prototype, name) === wrapper) Reflect.set(prototype, name, original);
  };
}
