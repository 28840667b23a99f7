import type { Channel } from 'node:diagnostics_channel';
import type { Caller } from '../dependencies/remote-call.js';
import type { Ledger } from '../record/ledger.js';
import type { Sender } from '../transactions/transaction.js';

/** The request that the app is serving. */
export interface WatchedRequest {
  readonly id: string;
  /** The socket of its response. */
  readonly socket?: object | undefined;
  /** Records an error status from a dependency, so that it is not mistaken for the app's own. */
  noteAnswer?(status: number): void;
}

/** What a step leaves in the async context, for the watchers of the layers below it. */
export interface StepMarker {
  /** Whether the step accounts for what is sent to this socket or child process. */
  accountsFor?(receiver: object): boolean;
  /** Whether the client's work in this context is for this step alone, and not for a batch of several callers. */
  servesOneStep?(): boolean;
  /** A watcher of a lower layer knows that the failed call was never sent. */
  noteNotSent?(): void;
  /** The write is about to leave the process. */
  noteSending?(): void;
  /** A pool is asked for a connection. */
  noteCheckOut?(): void;
  /** A connection with no time limit of its own is being opened. Returns what to call once it is open. */
  noteConnecting?(abort: (reason: Error) => void): () => void;
  /** A statement is sent. The returned function gets its outcome, before a pool has the connection back. */
  noteStatement?(text: string, connection: ClosableConnection): ((error: unknown) => void) | undefined;
}

/** The two ways to close a driver's connection so that its pool does not hand it out again. */
export interface ClosableConnection {
  /** While a statement waits for its answer. That statement fails. */
  abort(reason: Error): void;
  /** When a statement has just failed. */
  discard(error: unknown): void;
}

/** What a watcher can learn of the code that is running, and how it keeps a client's own work apart from that. */
export interface AsyncContext {
  ledger(): Ledger | undefined;
  /** All that a driver's watcher needs for one call, from one look at the context. */
  sender(): Sender & { readonly caller: Caller; readonly marker: StepMarker | undefined };
  caller(): Caller;
  request(): WatchedRequest | undefined;
  marker(): StepMarker | undefined;
  /** Makes a callback run where this is called, and not wherever its connection was opened. */
  bind<Args extends unknown[], Result>(
    callback: (...args: Args) => Result,
    before?: (...args: Args) => unknown,
  ): (...args: Args) => Result;
  /** Runs a client's own code, so that neither it nor the sockets and timers that it makes belong to any attempt. */
  hide<Result>(work: () => Result, marker?: StepMarker): Result;
  /** The same for all that a tracing channel announces. `begin` still runs in the caller's context. */
  hideTraced(start: Channel, begin: (trace: object) => StepMarker | undefined): () => void;
}
