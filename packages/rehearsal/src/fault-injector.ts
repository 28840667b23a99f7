import { type ClientHttp2Session, type ClientHttp2Stream, connect as connectHttp2 } from 'node:http2';
import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { addressOfSocket, INTENDED_OPTIONS, isLoopback, noteAddress } from '../../ledger/src/internal.js';
import { type Method, splitAddress, type Stop, wrap } from '../../platform/src/internal.js';
import { http2SessionPrototype } from '../../watchers/src/internal.js';

export type Fault = 'down' | 'hangs' | 'answer lost';

interface ActiveFault {
  readonly fault: Fault;
  readonly address: string;
  readonly requestPattern: RegExp | undefined;
  /** Called whenever the fault blocks a connection, a request or a response. */
  onFaultInjected(): void;
}

type Connection = Socket | ClientHttp2Session;

const connectionReset = (): Error =>
  Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET', syscall: 'read' });

/** Injects faults into the real clients' sockets, so that their own errors, pools and reconnections take part. */
export class FaultInjector {
  private readonly stops: (Stop | undefined)[];
  private readonly open = new Set<Connection>();
  /** Connections that have lost data, and may still hold locks on the server. */
  private readonly corrupted = new Set<Connection>();
  private active: ActiveFault | undefined;
  /** The socket whose next response is dropped. */
  private awaitingResponse: Socket | undefined;

  constructor(
    /** Nothing listens on this port, so the operating system itself refuses the connection. */
    private readonly closedPort: number,
  ) {
    this.stops = [
      wrap<Socket>(Socket.prototype, 'connect', (socket, args, connect) =>
        this.connect(socket, args, connect),
      ),
      wrap<Socket>(Socket.prototype, '_write', (socket, args, write) =>
        this.write(socket, [args[0]], args, write),
      ),
      wrap<Socket>(Socket.prototype, '_writev', (socket, args, write) =>
        this.write(
          socket,
          (args[0] as { chunk: unknown }[]).map(({ chunk }) => chunk),
          args,
          write,
        ),
      ),
      wrap<Socket>(
        Socket.prototype,
        'push',
        (socket, args, push) => (args[0] !== null && this.dropsIncoming(socket)) || push.apply(socket, args),
      ),
      wrap<ClientHttp2Session>(http2SessionPrototype(), 'request', (session, args, request) =>
        this.request(session, args, request),
      ),
    ];
  }

  isSameServer(address: string | undefined, other: string): boolean {
    if (address === undefined || address === other) return address === other;
    return (
      isLoopback(address) && isLoopback(other) && splitAddress(address).port === splitAddress(other).port
    );
  }

  begin(active: ActiveFault): void {
    this.active = active;
    if (active.fault !== 'down') return;
    // Deferred, since a client may still be reading the previous response.
    process.nextTick(() => {
      for (const connection of this.open) {
        if (this.faultOn(connection) !== 'down' || connection.destroyed) continue;
        this.corrupted.add(connection);
        if (connection instanceof Socket) connection.push(null);
        else connection.destroy();
      }
    });
  }

  clear(): void {
    this.active = this.awaitingResponse = undefined;
    for (const connection of this.corrupted) connection.destroy();
    this.corrupted.clear();
    for (const connection of this.open) if (connection.destroyed) this.open.delete(connection);
  }

  stop(): void {
    this.clear();
    for (const stop of this.stops) stop?.();
  }

  private faultOn(connection: Connection): Fault | undefined {
    const address = addressOfSocket(connection instanceof Socket ? connection : connection.socket);
    if (address !== undefined) this.open.add(connection);
    return this.active && this.isSameServer(address, this.active.address) ? this.active.fault : undefined;
  }

  private connect(socket: Socket, args: unknown[], connect: Method<Socket>): unknown {
    noteAddress(socket, args);
    if (this.faultOn(socket) !== 'down') return connect.apply(socket, args);
    this.active!.onFaultInjected();
    connect.call(
      socket,
      { host: '127.0.0.1', port: this.closedPort, [INTENDED_OPTIONS]: args.flat()[0] },
      ...args.flat().filter((arg) => typeof arg === 'function'),
    );
    // The socket watcher has just recorded the closed port as the address.
    noteAddress(socket, args);
    return socket;
  }

  private write(socket: Socket, chunks: unknown[], args: unknown[], write: Method<Socket>): unknown {
    const fault = this.faultOn(socket);
    if (fault === 'answer lost') {
      const bytes = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk as string)));
      if (this.active!.requestPattern?.test(bytes.toString('latin1'))) this.awaitingResponse ??= socket;
    }
    if (!fault || fault === 'answer lost' || socket.connecting) return write.apply(socket, args);
    this.corrupted.add(socket);
    this.active!.onFaultInjected();
    return (args.at(-1) as (error?: Error) => void)(fault === 'down' ? connectionReset() : undefined);
  }

  /** Returns true if the data that has arrived is kept from the client. */
  private dropsIncoming(socket: Socket): boolean {
    if (socket === this.awaitingResponse) return this.dropResponse(socket);
    const fault = this.faultOn(socket);
    if (fault !== 'down' && fault !== 'hangs') return false;
    this.corrupted.add(socket);
    if (fault === 'hangs') this.active!.onFaultInjected();
    return true;
  }

  private dropResponse(connection: Connection): true {
    this.active?.onFaultInjected();
    this.active = this.awaitingResponse = undefined;
    connection.destroy(connectionReset());
    return true;
  }

  /** HTTP/2 reads and writes past its socket, so its faults are injected into the stream. */
  private request(
    session: ClientHttp2Session,
    args: unknown[],
    request: Method<ClientHttp2Session>,
  ): unknown {
    const fault = this.faultOn(session);
    if (fault === 'hangs' || (fault === 'down' && !session.connecting))
      return request.apply(this.silentSession(fault), args);
    const stream = request.apply(session, args) as ClientHttp2Stream;
    // Checked again, since the fault may have begun with this request.
    if (this.faultOn(session) === 'answer lost') this.dropStreamResponse(stream, session);
    return stream;
  }

  private silentSession(fault: Fault): ClientHttp2Session {
    const nowhere = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
    const silent = connectHttp2('http://localhost', { createConnection: () => nowhere }).on(
      'error',
      () => undefined,
    );
    this.corrupted.add(silent);
    this.active!.onFaultInjected();
    if (fault === 'down') setImmediate(() => silent.destroy(connectionReset()));
    return silent;
  }

  private dropStreamResponse(stream: ClientHttp2Stream, session: ClientHttp2Session): void {
    const { active } = this;
    let isLost = false;
    wrap(stream, 'emit', (self, args, emit) => {
      if (args[0] === 'response' && this.active === active) isLost = this.dropResponse(session);
      return (
        (isLost && ['response', 'data', 'trailers', 'end'].includes(args[0] as string)) ||
        emit.apply(self, args)
      );
    });
  }
}
