import { Socket } from 'node:net';
import { INTENDED_OPTIONS, toHostAndPort } from '../../../ledger/src/internal.js';
import { isObject, read } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { Protection, Target } from '../adapter/client-adapter.js';
import { HeldSocket } from './held-socket.js';

export interface ConnectOptions {
  readonly host?: string;
  readonly port?: number | string;
  readonly path?: string | null;
}

const instances = new WeakMap<Protection, HttpDials>();

/** Finds the sockets that HTTP clients open, among all those of the process, and holds the ones that are refused. */
export class HttpDials {
  /** Set by an adapter just before its client dials. It says whether a `connect` is that dial. */
  expected: ((options: ConnectOptions) => boolean) | undefined;
  /** The signal of the request that is about to dial. */
  private signal: AbortSignal | undefined;

  private constructor(private readonly protection: Protection) {}

  /** The adapters share one, so that `connect` is patched once. */
  static of(protection: Protection): HttpDials {
    if (!instances.has(protection)) instances.set(protection, new HttpDials(protection));
    return instances.get(protection)!;
  }

  start(watch: Watch): void {
    watch.wrap<Socket>(Socket.prototype, 'connect', (socket, args, connect) => {
      const options: unknown = Array.isArray(args[0]) ? args[0][0] : args[0];
      const intended = read(options, INTENDED_OPTIONS) ?? options;
      if (isObject(intended) && this.expected?.(intended)) {
        this.expected = undefined;
        this.follow(socket, intended, () => connect.call(socket, options));
      }
      return connect.apply(socket, args);
    });
  }

  /** Runs the start of a request of undici, which goes on dialling after an abort, so that its signal ends the hold. */
  withSignal<Result>(signal: unknown, send: () => Result): Result {
    if (!(signal instanceof AbortSignal) || this.signal) return send();
    const set = (): void => void (this.signal = signal);
    const clear = (): void => void (this.signal = undefined);
    // For a request with a body undici dials in a microtask, which then lies between these two.
    queueMicrotask(set);
    set();
    try {
      return send();
    } finally {
      clear();
      queueMicrotask(clear);
    }
  }

  private follow(socket: Socket, { host, port, path }: ConnectOptions, connect: () => void): void {
    const address = toHostAndPort(host, path ? undefined : port);
    const target: Target = { kind: 'http', address, socketPath: path ?? undefined };
    const { signal } = this;
    let held: HeldSocket | undefined;
    // The call begins only at a failure, since each call adds to the budget for resends.
    const beginHold = (): HeldSocket | undefined => {
      const call = this.protection.begin(target);
      return call && new HeldSocket(socket, { call, connect, signal });
    };
    const onFailure = (error: unknown): void => {
      if (error && !socket.destroyed) (held ??= beginHold())?.noteFailure(error);
    };
    const onAttemptFailed = (_ip: string, _port: number, _family: number, error: Error): void =>
      onFailure(error);

    socket.on('lookup', onFailure).on('connectionAttemptFailed', onAttemptFailed);
    socket.prependOnceListener('connect', () => {
      socket.off('lookup', onFailure).off('connectionAttemptFailed', onAttemptFailed);
      held?.noteConnected();
      this.protection.noteAnswer(target);
    });
  }
}
