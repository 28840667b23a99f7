import { Socket } from 'node:net';
import type { AsyncContext } from '../../../ledger/src/internal.js';
import type { Stop } from '../../../platform/src/internal.js';
import type { ClientCall } from '../adapter/client-adapter.js';
import { divert, listen } from './listeners.js';
import type { Client, Wire } from './pg-internals.js';
import { socketPathOf } from './pg-target.js';

/** The event that told of a failed try, which the client hears if it was the last. */
type Failure = readonly [event: 'error' | 'errorMessage', error: unknown];

const PASSWORD_REQUESTS = [
  'authenticationCleartextPassword',
  'authenticationMD5Password',
  'authenticationSASL',
];

/**
 * Dials again under a client that is connecting. Only the socket is replaced, and the client hears nothing of a
 * failed try. So its listeners, its queued queries and its own connect timeout all last through the hold.
 */
export class Redial {
  private stopListening: Stop | undefined;
  private failure: Failure | undefined;
  private stopHold: Stop | undefined;
  private socket: Socket;
  /** The client may still be fetching a password, which must not end up on the next socket. */
  private isSendingPassword = false;

  constructor(
    private readonly client: Client,
    private readonly wire: Wire,
    private readonly holder: Pick<ClientCall, 'hold'>,
    private readonly context: AsyncContext,
  ) {
    this.socket = wire.stream;
  }

  /** Call it as soon as the client has begun to dial, and so has its listeners in place. */
  start(): void {
    const { wire } = this;
    const stops = [
      divert(wire, 'error', (error) => this.noteFailure(['error', error])),
      divert(wire, 'errorMessage', (error) => this.noteFailure(['errorMessage', error])),
      divert(wire, 'end', () => this.holdAfterClose()),
      listen(wire, 'readyForQuery', () => this.stopListening?.()),
      listen(wire, 'authenticationOk', () => (this.isSendingPassword = false)),
      ...PASSWORD_REQUESTS.map((event) => listen(wire, event, () => (this.isSendingPassword = true))),
    ];
    this.stopListening = () => stops.splice(0).forEach((stop) => stop());
  }

  /** The next try waits for this socket's close, so that no event of the old one is taken for the new one's. */
  private noteFailure(failure: Failure): void {
    this.failure ??= failure;
    this.wire.stream.destroy();
  }

  private holdAfterClose(): void {
    const isWanted = !this.client._ending && !this.wire._ending;
    // A proxy in front of a stopped server accepts and closes. A close from our side is the pool's timeout.
    if (isWanted && this.socket.readableEnded)
      this.failure ??= ['error', new Error('Connection terminated unexpectedly')];
    if (isWanted && this.failure && !this.isSendingPassword)
      this.stopHold = this.holder.hold(this.failure[1], {
        retry: () => this.context.hide(() => this.dial()),
        fail: () => this.giveUp(),
      });
    if (this.stopHold) this.awaitNextTry();
    else this.giveUp();
  }

  /** A timeout of the client or its pool destroys the socket that it finds here, and `end()` writes to it. */
  private awaitNextTry(): void {
    const standIn = (this.wire.stream = new Socket());
    standIn.on('error', () => undefined).on('close', () => this.giveUp());
  }

  private dial(): void {
    const { client, wire } = this;
    this.stopHold = undefined;
    if (wire.stream.destroyed || client._ending) return this.giveUp();
    this.failure = undefined;
    wire.stream.removeAllListeners('close').destroy();
    this.socket = wire.stream = new Socket();
    const path = socketPathOf(client);
    if (path) wire.connect(path);
    else wire.connect(client.port, client.host);
  }

  private giveUp(): void {
    this.stopHold?.();
    this.stopListening?.();
    if (this.wire.stream !== this.socket) this.wire.stream.removeAllListeners('close').destroy();
    if (this.failure) this.wire.emit(...this.failure);
    this.wire.emit('end');
  }
}
