import { AsyncLocalStorage } from 'node:async_hooks';
import type { Attempt } from '../call/attempt.js';
import type { Directive } from '../call/call.js';
import type { Flag } from '../call/flag.js';
import type { FailureLedger } from '../failure/failure-ledger.js';

/** The request, message or job that the code is serving. */
export interface RequestContext {
  readonly id: string;
  /** Raised when a client that only wanted to read has hung up. */
  readonly abandoned?: Flag;
}

/** Where in the app the running code is. */
export interface Scope {
  readonly request: RequestContext | undefined;
  /** The guarded method that the code belongs to. */
  readonly attempt: Attempt | undefined;
  /** Where guarded calls that start here note their failures. */
  readonly failures: FailureLedger;
  readonly directive?: Directive;
}

/** One value per process, even when the ESM and CommonJS copies are both loaded. */
export function processWide<Value>(name: string, create: () => Value): Value {
  const registry = globalThis as Record<symbol, (() => Value) | undefined>;
  const key = Symbol.for(`nestjs-breakwater.${name}`);
  if (registry[key]) return registry[key]();
  const value = create();
  // Behind a function, because Jest empties the objects that it finds on the global.
  registry[key] = () => value;
  return value;
}

// One store for everything: on Node 20 each further one slows every await in the process.
const storage = processWide('scope', () => new AsyncLocalStorage<Scope | undefined>());

export function currentScope(): Scope | undefined {
  return storage.getStore();
}

export function runInScope<Result>(scope: Scope | undefined, work: () => Result): Result {
  return storage.run(scope, work);
}

/** The id of the request being served, or `undefined` outside one. */
export function currentRequestId(): string | undefined {
  return currentScope()?.request?.id;
}
