import type { Socket } from 'node:net';
import { followSignal, type Method, read, type Stop, wrap } from '../../../platform/src/internal.js';
import { unopenedSockets } from '../../../watchers/src/internal.js';
import type { ClientCall } from '../adapter/client-adapter.js';
import { isRedialable, keepConnecting, replaceHandle } from './redial.js';

interface Dial {
  readonly call: ClientCall;
  /** Calls `connect` on the socket, as its client did. */
  connect(): void;
  /** The request's own signal, for a client that ignores it until it has a connection. */
  readonly signal: AbortSignal | undefined;
}

/** A socket whose first try has failed. Its client sees neither that nor the later tries, only the last outcome. */
export class HeldSocket {
  private readonly stops: (Stop | undefined)[];
  private lastFailure: unknown;
  private refusal: unknown;
  private cancelHold: Stop | undefined;

  constructor(
    private readonly socket: Socket,
    private readonly dial: Dial,
  ) {
    const { signal } = dial;
    this.stops = [
      wrap<Socket>(socket, 'destroy', (_socket, args, destroy) => this.onDestroy(args, destroy)),
      // Each `connect` would restart the client's own timeout.
      wrap(socket, '_unrefTimer', () => undefined),
      // The refusal shows that nothing was sent, and other requests may wait for this socket too.
      signal && followSignal(signal, () => this.refusal && this.fail(this.refusal)),
    ];
  }

  /** Node reports each address that fails, and destroys the socket after the last. */
  noteFailure(error: unknown): void {
    this.lastFailure = error;
  }

  noteConnected(): void {
    unopenedSockets.delete(this.socket);
    this.release();
  }

  private release(): void {
    this.cancelHold?.();
    this.cancelHold = undefined;
    for (const stop of this.stops.splice(0).toReversed()) stop?.();
  }

  private onDestroy(args: unknown[], destroy: Method<Socket>): unknown {
    if (this.isFailureOfDial(args[0]) && this.hold(args[0])) return this.socket;
    this.release();
    return destroy.apply(this.socket, args);
  }

  /** The client may destroy the socket too, even with the refusal of another connection. */
  private isFailureOfDial(error: unknown): boolean {
    const errors = read(error, 'errors');
    const { lastFailure } = this;
    this.lastFailure = undefined;
    return (
      !!lastFailure && (error === lastFailure || (Array.isArray(errors) && errors.includes(lastFailure)))
    );
  }

  private hold(error: unknown): boolean {
    const { socket, dial } = this;
    if (dial.signal?.aborted || !isRedialable(socket)) return false;
    this.cancelHold = dial.call.hold(error, {
      retry: () => this.redial(),
      fail: () => this.fail(error),
    });
    if (!this.cancelHold) return false;
    this.refusal = error;
    keepConnecting(socket);
    unopenedSockets.add(socket);
    // Node's TLS and tracing tools add listeners for each try.
    socket.setMaxListeners(0);
    return true;
  }

  private redial(): void {
    this.cancelHold = undefined;
    try {
      replaceHandle(this.socket);
      this.dial.connect();
    } catch {
      this.fail(this.refusal);
    }
  }

  private fail(error: unknown): void {
    this.release();
    this.socket.destroy(error as Error);
  }
}
