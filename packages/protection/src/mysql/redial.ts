import type { Socket } from 'node:net';
import { type Method, type Stop, wrap } from '../../../platform/src/internal.js';
import type { AsyncContext } from '../../../ledger/src/internal.js';
import type { ClientCall } from '../adapter/client-adapter.js';
import type { Connection } from './mysql2-client.js';

/**
 * Dials again under a connection, on the socket that its constructor has made. The server speaks first, so until its
 * greeting nothing has been sent, and mysql2 need not learn of a failed try.
 */
export class Redial {
  private readonly socket: Socket;
  private isOver = false;
  /** The events of the last try's failure, which mysql2 gets if there is no other try. */
  private withheld: (() => void)[] = [];
  private error: unknown;
  private cancelHold: Stop | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly holder: Pick<ClientCall, 'hold'>,
    private readonly context: AsyncContext,
  ) {
    this.socket = connection.stream;
    wrap<Socket>(this.socket, 'emit', (socket, args, emit) =>
      this.isOver ? emit.apply(socket, args) : this.onEvent(args, emit),
    );
  }

  /** Lets the last failure through, if there is one, and any that follows. */
  giveUp(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.cancelHold?.();
    for (const emit of this.withheld.splice(0)) emit();
  }

  /** mysql2 has closed the connection, as at its `connectTimeout`, and has told its callers why. */
  abandon(): void {
    this.withheld = [];
    this.giveUp();
  }

  private onEvent(args: unknown[], emit: Method<Socket>): unknown {
    const [event, detail] = args;
    if (event === 'data') this.isOver = true;
    if (event !== 'error' && event !== 'end' && event !== 'close') return emit.apply(this.socket, args);

    this.withheld.push(() => emit.apply(this.socket, args));
    if (event === 'error') this.error ??= detail;
    // A proxy before a server that is down accepts the connection, and closes it.
    if (event === 'end') this.socket.destroy();
    if (event === 'close') this.hold();
    return true;
  }

  private hold(): void {
    const error = this.error ?? closedByServer();
    this.cancelHold = this.holder.hold(error, { retry: () => this.dial(), fail: () => this.giveUp() });
    if (!this.cancelHold) this.giveUp();
  }

  private dial(): void {
    const { host = 'localhost', port = 3306, socketPath } = this.connection.config;
    this.withheld = [];
    this.error = this.cancelHold = undefined;
    this.context.hide(() => this.socket.connect(socketPath ? { path: socketPath } : { host, port }));
  }
}

/** The error that mysql2 would make of it. */
function closedByServer(): Error {
  const error = new Error('Connection lost: The server closed the connection.');
  return Object.assign(error, { code: 'PROTOCOL_CONNECTION_LOST', fatal: true });
}
