import { AsyncLocalStorage } from 'node:async_hooks';
import type { Channel } from 'node:diagnostics_channel';
import { FailureLog } from '../../../errors/src/internal.js';
import {
  BACKGROUND,
  type Caller,
  type Context,
  Ledger,
  type StepMarker,
  NO_CALL,
  NO_CONTEXT,
  UNGUARDED,
  type WatchedRequest,
} from '../../../ledger/src/internal.js';
import { type Flag, processWide } from '../../../platform/src/internal.js';
import type { NoteOwner } from './note-owner.js';

/** A right to act that runs out, such as a worker's lock on its job. */
export interface Lease {
  /** Why the lease was lost, if it was. Nothing new may begin after that. */
  loss(): unknown;
}

/** The moment at which the request's own caller gives up. */
export interface Deadline {
  readonly hasPassed: boolean;
  /** The deadline has stopped or interrupted a call of the request. */
  hasStoppedWork: boolean;
  /** `Infinity` once it may no longer stop anything. */
  readonly leftMs: number;
  /** Calls `stop` when it passes, if it may still stop work then. Returns the function that ends the watch. */
  watch(stop: () => void): () => void;
}

/** Where the request id and the deadline may be sent. */
export interface PropagationAllowlist {
  reaches(address: string): boolean;
}

/** The part of a message that is the same in each of its deliveries. */
export interface KeySource {
  readonly seed: string;
  /** Whether an argument is the transport's own, which differs between deliveries. */
  isIncidental(arg: unknown): boolean;
}

/** The request, message or job that the code is serving. */
export interface RequestContext extends WatchedRequest {
  /** A client is waiting for the response at this moment. */
  readonly isAwaited?: boolean;
  /** The client disconnected before the response was complete. */
  readonly hungUp?: boolean | undefined;
  /** Raised when a client that only wanted to read has hung up. */
  readonly abandoned?: Flag;
  readonly lease?: Lease | undefined;
  readonly deadline?: Deadline | undefined;
  readonly reach?: PropagationAllowlist | undefined;
  readonly keySource?: KeySource | undefined;
  /** Set for a message to a microservice. `id` is the same in each of its deliveries, if it has a key. */
  readonly message?: { readonly id: string | undefined } | undefined;
  /** Set once the request holds an idempotency record. */
  readonly noteOwner?: NoteOwner | undefined;
  /** Set for an event that its broker will not send again. It resolves when the handler has ended. */
  readonly onlyDelivery?: Promise<void> | undefined;
  /** Calls the listener if the client leaves an answer that is being streamed to it. Returns what stops listening. */
  onReaderLeft?(listener: () => void): () => void;
  /** Removes from the response what a method's repeated runs have added twice. */
  afterRetries?(): void;
  /** In detached work: the request itself, whose hang-up and deadline do not reach that work. */
  readonly origin?: RequestContext;
  /** The ledger of what its code has done, if that is being followed. */
  readonly ledger?: Ledger | undefined;
  /** The ledger of what its code does from now on. */
  follow?(): Ledger;
}

/** What began the code: the handler of a request, message, job or scheduled run, or the report of an unawaited call. */
export type ScopeKind = 'handler' | 'alert';

/** Where in the app the running code is. */
export interface Scope {
  readonly request: RequestContext | undefined;
  /** The run of the guarded method that the code belongs to. `attemptIn` reads it. */
  readonly attempt: object | undefined;
  /** Records what the code does. Outside a guarded call there is a ledger only if something will read it. */
  readonly ledger: Ledger | undefined;
  /** Where guarded calls that start here note their failures. */
  readonly failures: FailureLog;
  readonly context: Context;
  /** `kindOf` reads it. */
  readonly kind?: ScopeKind | undefined;
  readonly marker?: StepMarker | undefined;
  /** Set where a client's own code runs, which belongs to no attempt. */
  readonly caller?: Caller | undefined;
  /** Where a client's own code runs: the attempt that called the client. It is weak, since sockets keep this scope. */
  readonly enclosing?: WeakRef<object> | undefined;
  /** For the next call of one operation. `withOptions` sets it. */
  readonly nextCall?: object | undefined;
  /** The attempt that a fallback or detached work runs for, or the shutdown of a provider. Only `isSiblingCall` reads it. */
  readonly partOf?: object | undefined;
}

// One store for everything: on Node 20 each further one slows every await in the process.
const { storage, following } = processWide('async-context', () => ({
  storage: new AsyncLocalStorage<Scope | undefined>(),
  following: { apps: 0 },
}));

export function currentScope(): Scope | undefined {
  return storage.getStore();
}

/** Runs all that a tracing channel announces in the scope that `scopeOf` gives. Returns what undoes this. */
export function bindScope(start: Channel, scopeOf: (trace: object) => Scope): () => void {
  start.bindStore(storage, (trace) => scopeOf(trace as object));
  return () => void start.unbindStore(storage);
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

/** Gives nothing for the app's start, or for a script. */
export function kindOf(scope: Scope | undefined): ScopeKind | undefined {
  if (!scope) return undefined;
  return (
    scope.kind ?? (scope.attempt as MethodRun | undefined)?.call.scopeKind ?? (scope.request && 'handler')
  );
}

/** The context that a transaction which begins here belongs to. */
export function contextOf(scope: Scope | undefined): Context {
  return scope?.context ?? NO_CONTEXT;
}

/**
 * The state of an app whose policies must know what a request has written outside guarded calls. Until that app
 * closes, each request of the process has a ledger from its start, so no decision may rest on whether it has one.
 */
export class RequestFollowing {
  private isDisposed = false;

  constructor() {
    following.apps += 1;
  }

  dispose(): void {
    if (!this.isDisposed) following.apps -= 1;
    this.isDisposed = true;
  }
}

function ledgerOfWrites(): Ledger {
  const ledger = new Ledger(NO_CALL, undefined);
  ledger.isOnlyForWrites = true;
  return ledger;
}

/** The outermost scope of a request, a message, a job, or one run of a cron job. */
export class RootScope implements Scope, Context {
  readonly attempt = undefined;
  readonly kind: ScopeKind = 'handler';
  transactions: Context['transactions'];
  ledger = following.apps > 0 ? ledgerOfWrites() : undefined;
  private log: FailureLog | undefined;

  get request(): RequestContext | undefined {
    return undefined;
  }

  get context(): this {
    return this;
  }

  get failures(): FailureLog {
    return (this.log ??= new FailureLog());
  }

  /** From now on, what its code does outside guarded calls is entered in a ledger too. */
  follow(): Ledger {
    this.ledger ??= new Ledger(NO_CALL, undefined);
    this.ledger.isOnlyForWrites = false;
    return this.ledger;
  }

  /** A scope for one part of the request, whose ledger holds nothing that is done before, after or beside it. */
  branch(): Scope & { readonly ledger: Ledger } {
    const { request, failures, context } = this;
    return { request, attempt: undefined, ledger: new Ledger(NO_CALL, this.follow()), failures, context };
  }
}

/** Whether the running code has begun a transaction that has not ended. */
export function hasOpenTransaction(): boolean {
  return contextOf(currentScope()).transactions !== undefined;
}

/** A scope in which nothing is entered in any ledger. */
export function newScope(request?: RequestContext, marker?: StepMarker, caller?: Caller): Scope {
  return {
    request,
    attempt: undefined,
    ledger: undefined,
    failures: new FailureLog(),
    context: {},
    marker,
    caller,
  };
}

/** What is read here of an attempt, which is defined further up. */
interface MethodRun {
  readonly isRunning: boolean;
  readonly call: {
    readonly operation: { readonly name: string; readonly isSilent: boolean };
    readonly scopeKind: ScopeKind | undefined;
  };
}

export function callerIn(scope: Scope | undefined): Caller {
  if (!scope) return BACKGROUND;
  const run = scope.attempt as MethodRun | undefined;
  return (
    scope.caller ?? (run?.isRunning && !run.call.operation.isSilent ? run.call.operation.name : UNGUARDED)
  );
}

/** Lets `protectClients` find the guarded call behind a client's own code. An app that follows no request pays nothing. */
export function withEnclosing(hidden: Scope, outer: Scope | undefined): Scope {
  if (following.apps === 0) return hidden;
  const enclosing = outer?.attempt ? new WeakRef(outer.attempt) : outer?.enclosing;
  return enclosing ? { ...hidden, enclosing } : hidden;
}
