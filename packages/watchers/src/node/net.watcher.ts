import { errorMonitor } from 'node:events';
import { ClientRequest } from 'node:http';
import { Socket } from 'node:net';
import {
  addressOfSocket,
  dependencyList,
  hazardOf,
  type Ledger,
  LIBRARY,
  noteAddress,
  noteResponseWrite,
  Step,
} from '../../../ledger/src/internal.js';
import { namesOf, read } from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING } from '../base/connection-steps.js';
import { isKnownSocket, KNOWN } from '../base/known-sockets.js';
import { reportingThrow } from '../base/outcome.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { SilentSockets } from './silent-sockets.js';

/** Sees what is sent on the connections that no other watcher knows, with TLS or without, and their opening and closing. */
export const netWatcher: Watcher = {
  name: 'net',
  start(watch) {
    const sockets = new Sockets(watch);
    watch.onStop(dependencyList.start());
    watch.wrap<Socket>(Socket.prototype, 'write', (socket, args, write) => {
      if (!isKnownSocket(socket)) sockets.noteSend(socket, args[0]);
      return write.apply(socket, args);
    });
    watch.wrap<Socket>(Socket.prototype, 'end', (socket, args, end) => {
      if (!isKnownSocket(socket)) sockets.noteSend(socket, args[0]);
      sockets.noteClosing(socket);
      return end.apply(socket, args);
    });
    watch.wrap<Socket>(Socket.prototype, 'destroy', (socket, args, destroy) => {
      if (args[0]) sockets.noteError(socket, args[0]);
      sockets.noteClosing(socket);
      return destroy.apply(socket, args);
    });
    watch.wrap<Socket>(Socket.prototype, 'connect', (socket, args, connect) => {
      noteAddress(socket, args);
      return reportingThrow(sockets.noteConnecting(socket), () => connect.apply(socket, args));
    });
  },
};

class Sockets {
  private readonly openers = new WeakMap<Socket, Ledger>();
  private readonly opening = new WeakSet<Socket>();
  private readonly tunnels = new WeakSet<Socket>();
  private readonly readBeforeSend = new WeakMap<Socket, number>();
  private readonly silent = new SilentSockets();

  constructor(private readonly watch: Watch) {}

  noteSend(socket: Socket, data: unknown): void {
    const { context } = this.watch;
    if (!isData(data)) return;
    const { marker, ledger: sendersLedger } = context.sender();
    if (marker?.accountsFor?.(socket)) return;
    if (!('_httpMessage' in socket)) this.recordSocketCall(socket);
    if (!sendersLedger) return;
    if (socket === context.request()?.socket) return noteResponseWrite(sendersLedger);
    const ledger = ledgerUnlessExporting(context);
    if (!ledger || this.isAccountedFor(socket)) return;
    if (opensTunnel(data)) return this.noteTunnel(socket);
    const send = { seen: 'data on a connection that no watcher knows', target: addressOf(socket) };
    const mayBeSink =
      socket.bytesRead === 0 &&
      socket.readable &&
      !read(socket, 'server') &&
      this.openers.get(socket) !== ledger;
    if (mayBeSink) this.silent.noteSend(socket, ledger, send);
    else ledger.noteSend(hazardOf('send', send));
  }

  /** For an unwatched client, each send that follows a response counts as one call. */
  private recordSocketCall(socket: Socket): void {
    const address = addressOfSocket(socket);
    if (!address || dependencyList.isWatched(address) || this.readBeforeSend.get(socket) === socket.bytesRead)
      return;
    this.readBeforeSend.set(socket, socket.bytesRead);
    this.watch.recordCall({ remote: { kind: 'tcp', address }, statement: { kind: 'write', seen: 'data' } });
  }

  /** Returns the function that ends the step. */
  noteConnecting(socket: Socket): (() => void) | undefined {
    const ledger = ledgerUnlessExporting(this.watch.context);
    // A held socket dials several times, all within its first step.
    if (!ledger || this.opening.has(socket)) return undefined;
    this.opening.add(socket);
    this.openers.set(socket, ledger);
    const step = new Step(ledger, CONNECTING, 'connecting');
    const opened = read(socket, 'encrypted') ? 'secureConnect' : 'connect';
    const isCovered = this.watch.context.marker()?.accountsFor?.(socket);
    return onFirst(socket, [opened, errorMonitor, 'close'], (event) => {
      this.opening.delete(socket);
      if (event === opened && !isCovered) this.noteOpen(socket, ledger);
      step.end();
    });
  }

  /** An unwatched client may be waiting for a greeting, as a mailer does, and send afterwards. */
  private noteOpen(socket: Socket, ledger: Ledger): void {
    if (
      isKnownSocket(socket) ||
      this.isAccountedFor(socket) ||
      this.tunnels.has(socket) ||
      carriesHttp2(socket)
    )
      return;
    ledger.begin({ seen: 'a connection that no watcher knows', target: addressOf(socket) }, false);
    onFirst(socket, [KNOWN, errorMonitor, 'close'], () => ledger.end(false));
  }

  /** A pool that cannot connect sends no call, so no other watcher sees its server fail. */
  noteError(socket: Socket, error: unknown): void {
    if (socket.destroyed || socket.bytesRead > 0 || this.watch.context.caller() === LIBRARY) return;
    const address = addressOfSocket(socket);
    if (address) dependencyList.noteFailure(address, error, false);
  }

  /** A watched client's sockets close in the background, where they would hide a wait for something else. */
  noteClosing(socket: Socket): void {
    const ledger = this.watch.context.ledger();
    if (!ledger || socket.destroyed || isKnownSocket(socket) || '_httpMessage' in socket) return;
    const step = new Step(ledger, CLOSING, 'closing');
    socket.prependOnceListener('close', () => step.end());
  }

  /** An open tunnel is harmless: each request through it is judged when it is sent. */
  private noteTunnel(socket: Socket): void {
    this.tunnels.add(socket);
    socket.emit(KNOWN);
  }

  private isAccountedFor(socket: Socket): boolean {
    return (
      read(socket, '_httpMessage') instanceof ClientRequest ||
      read(socket, '_isStdio') === true ||
      socket === this.watch.context.request()?.socket
    );
  }
}

/** Calls the listener at the first of these events. Returns the function that calls it with none. */
function onFirst(
  socket: Socket,
  events: readonly (string | symbol)[],
  listener: (event?: string | symbol) => void,
): () => void {
  const handlers = events.map((event) => [event as string, (): void => end(event)] as const);
  const end = (event?: string | symbol): void => {
    for (const [name, handler] of handlers) socket.off(name, handler);
    listener(event);
  };
  for (const [name, handler] of handlers) socket.prependListener(name, handler);
  return () => end();
}

const addressOf = ({ remoteAddress, remotePort }: Socket): string | undefined =>
  remoteAddress && `${remoteAddress}:${remotePort}`;

function carriesHttp2(socket: Socket): boolean {
  return Object.getOwnPropertySymbols(socket).some((key) =>
    namesOf(read(socket, key)).includes('ClientHttp2Session'),
  );
}

function isData(data: unknown): data is string | Uint8Array {
  return typeof data === 'string'
    ? data !== ''
    : typeof data !== 'function' && Number(read(data, 'length')) > 0;
}

/** Asking a proxy for a tunnel is part of opening the connection. */
function opensTunnel(data: string | Uint8Array): boolean {
  return typeof data === 'string' && /^CONNECT \S+:\d+ HTTP\/1/.test(data);
}
