import { AsyncLocalStorage } from 'node:async_hooks';
import { Ledger, NO_CALL } from '../effects/ledger/ledger.js';
import { type Context, NO_CONTEXT } from '../effects/transactions/transaction.js';
import type { AsyncContext, Marker, WatchedRequest } from '../effects/watching/watcher.js';
import { FailureLog } from '../errors/failure/failure-log.js';
import { processWide } from '../process/process-wide.js';
import type { Attempt } from './attempt.js';
import type { Flag } from './flag.js';
import type { NextCall } from './work.js';

/** A right to act that runs out, such as a worker's lock on its job. */
export interface Lease {
  /** The reason, if it has run out. Then nothing new may begin. */
  loss(): unknown;
}

/** The request, message or job that the code is serving. */
export interface RequestContext extends WatchedRequest {
  /** A client is waiting for its answer at this moment. */
  readonly isAwaited?: boolean;
  /** Raised when a client that only wanted to read has hung up. */
  readonly abandoned?: Flag;
  readonly lease?: Lease | undefined;
  /** Calls the listener if the client leaves an answer that is being streamed to it. Returns what stops listening. */
  onReaderLeft?(listener: () => void): () => void;
}

/** Where in the app the running code is. */
export interface Scope {
  readonly request: RequestContext | undefined;
  /** The guarded method that the code belongs to. */
  readonly attempt: Attempt | undefined;
  /** Where what the code does is entered. Outside a guarded call there is one only if something will read it. */
  readonly ledger: Ledger | undefined;
  /** Where guarded calls that start here note their failures. */
  readonly failures: FailureLog;
  readonly context: Context;
  readonly marker?: Marker | undefined;
  readonly nextCall?: NextCall;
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

/** The ledger of the method that started this code, even if the method has ended without it. */
export function currentLedger(): Ledger | undefined {
  return currentScope()?.ledger;
}

/** The context that a transaction which begins here belongs to. */
export function contextOf(scope: Scope | undefined): Context {
  return scope?.context ?? NO_CONTEXT;
}

/** A context of its own, for work that is no request, such as one run of a cron job. */
export function newScope(request?: RequestContext, marker?: Marker): Scope {
  return { request, attempt: undefined, ledger: undefined, failures: new FailureLog(), context: {}, marker };
}

const following = processWide('following', () => ({ isOn: false }));

/** For a policy that must know what a request has written outside guarded calls. It holds for the whole process. */
export function followRequests(): void {
  following.isOn = true;
}

/** The ledger of a new request or background run, if anything will read it. */
export function ledgerIfFollowed(): Ledger | undefined {
  return following.isOn ? new Ledger(NO_CALL, undefined) : undefined;
}

export const asyncContext: AsyncContext = {
  ledger: currentLedger,
  sender() {
    const scope = currentScope();
    return { ledger: scope?.ledger, context: contextOf(scope) };
  },
  request: () => currentScope()?.request,
  marker: () => currentScope()?.marker,
  bind(callback, before) {
    const scope = currentScope();
    return function (this: unknown, ...args) {
      before?.(...args);
      return scope === currentScope()
        ? callback.apply(this, args)
        : runInScope(scope, () => callback.apply(this, args));
    };
  },
  hide: (work, marker) => runInScope(hiddenScope(marker), work),
  hideTraced(start, begin) {
    start.bindStore(storage, (trace) => hiddenScope(begin(trace as object)));
    return () => void start.unbindStore(storage);
  },
};

function hiddenScope(marker: Marker | undefined): Scope {
  const scope = currentScope();
  return newScope(scope?.request, marker ?? scope?.marker);
}
