// The contract between the adapters and the rules. An adapter reports facts about its client and does what it is
// told. It holds no time, count, budget or decision. No method of `Protection` or `ClientCall` throws, and none calls
// back before it has returned.
import type { Stop } from '../../../platform/src/internal.js';
import type { Watcher } from '../../../watchers/src/internal.js';

/**
 * Patches one client, with the same tools as a watcher. It is made once for the process, after the watchers, so its
 * wrappers lie outside theirs, and a call that it sends again passes through them again. Its name is that of the
 * client's watcher. A client that is loaded in a version outside `majors` is reported to the audit.
 */
export type ClientAdapter = (protection: Protection) => Watcher;

export type ServerKind = 'postgres' | 'mysql' | 'redis' | 'http';

/** The server that a call goes to. Keep one object for each pool or client, where that is easy. */
export interface Target {
  readonly kind: ServerKind;
  /** As `toHostAndPort` writes it, so that it is the address in `dependencies()`. */
  readonly address: string;
  /** Tells local sockets apart, which all have one address. */
  readonly socketPath?: string | undefined;
  /**
   * Asks on a new connection whether the server is alive. It calls `onEnd` with nothing at any reply, even an error
   * reply, and with the error if the socket fails or closes first. It has no timer, and its socket is unreferenced.
   * The returned function closes the socket, and is always called. With no probe, no call is ever cut as frozen.
   */
  readonly probe?: ((onEnd: (error?: unknown) => void) => Stop) | undefined;
}

/** What an adapter calls. */
export interface Protection {
  /**
   * Begins one call of the app, and takes the async context, so call it where the app calls the client. Keep the
   * result for all tries of that call. It needs no ending. `undefined` means that the call must be left alone.
   */
  begin(target: Target): ClientCall | undefined;
  /**
   * The cheap way to begin a statement or command that is sent on a connection. With `cut`, it is a read that waits
   * as in `ClientCall.wait`. Only the library's own async context is taken, and not the app's other stores.
   */
  track(target: Target, cut: Cut | undefined): SentCall | undefined;
  /**
   * The server has completed a login, or sent a result, a response or an error about a statement. Report each one,
   * also for writes and for calls that are left alone. It ends an outage, and shows that the server is not frozen.
   * For HTTP, a connection that has opened counts. A refused login, such as "starting up", does not.
   */
  noteAnswer(target: Target): void;
  /** Tells the audit that this client is left alone, for a reason that `majors` cannot express, such as Node's version. */
  noteUnsupported(client: string): void;
}

/** Fails a waiting call with this error, through its client's own error path. */
export type Cut = (error: unknown) => void;

/** A call that `Protection.track` has begun. */
export interface SentCall {
  /** It is made on first use, so ask for it only after a failure. */
  readonly call: ClientCall | undefined;
  /** The call has its result or its error. */
  end(): void;
}

/** One call of the app, through all its tries. */
export interface ClientCall {
  /**
   * A connection could not be opened, with any error, and nothing of the call was sent. Ask again after each failed try.
   * Returns `undefined` if the caller gets the error now. Otherwise one method of `next` is called later, unless the
   * adapter cancels with the returned function: at the client's own timeout or signal, or when its pool ends.
   */
  hold(error: unknown, next: NextTry): Stop | undefined;
  /** The call's statement may leave something on its connection that a new one would lack, such as a setting. */
  noteSessionState(): void;
  /** The read has its connection, and is being sent. Without this, its running time counts from `begin` or its last try. */
  noteSent(): void;
  /** A read of a pool's own `query`, or a GET or HEAD, has failed in any way. It returns what `hold` returns. */
  resend(failure: FailedRead, next: NextTry): Stop | undefined;
  /**
   * A read that is sent again begins to wait for a pool's connection. Call the returned function when that ends.
   * Until then `giveUp` may be called once, in the caller's async context: after a limit, or at a shutdown.
   */
  limitWait(giveUp: () => void): Stop;
  /** Whether a response with this status is worth reporting to `resend`. */
  resendsStatus(status: number): boolean;
  /**
   * The call begins a wait that the adapter could fail through the client's own error path: for a connection of a
   * pool, or for the reply to a read outside a transaction. Never report a write, a blocking command or a stream.
   * Call the returned function when the wait ends. `cut` is called at most once, in the caller's async context, and
   * never after that. The adapter then fails the call with that error, and gives back a connection that comes later.
   */
  wait(what: WaitKind, cut: Cut): Stop;
  /**
   * A statement or command has failed with any error. Returns whether to drop its connection when that is given back.
   * For Redis, pass the same `connection` object for all calls of one client.
   */
  dropsConnection(error: unknown, connection: { readonly isInReadOnlyTransaction: boolean }): boolean;
  /**
   * The connection that this call checked out is lost, and the adapter gives the pool its slot back.
   * Returns whether to keep the client's `error` event from ending the process.
   */
  survivesLoss(error: unknown, connection: { readonly hasLockOrListener: boolean }): boolean;
}

export type WaitKind = 'connection' | 'read';

/** How a call that waits goes on. Exactly one of these is called, in the caller's async context. */
export interface NextTry {
  /** Dial or send again. */
  retry(): void;
  /** Give the caller the outcome of the last try, as the client would have. */
  fail(): void;
}

export interface FailedRead {
  readonly error?: unknown;
  /** In place of an error: the status of the response, and its `Retry-After` and `x-should-retry` headers. */
  readonly status?: number | undefined;
  readonly retryAfter?: string | null | undefined;
  readonly shouldRetry?: string | null | undefined;
  /** The connection had a setting, a temporary table, a lock or a transaction that a new one would lack. */
  readonly hasSessionState?: boolean;
  /** The request comes from an SDK that has retries of its own. */
  readonly retriesByItself?: boolean;
}
