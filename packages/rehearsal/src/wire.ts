import { type ClientHttp2Session, type ClientHttp2Stream, connect as connectHttp2 } from 'node:http2';
import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Runtime } from '../../core/src/internal.js';
import { type Method, processWide, type Stop, wrap } from '../../platform/src/internal.js';

export type Fault = 'down' | 'hangs' | 'answer lost';

interface ActiveFault {
  readonly fault: Fault;
  readonly address: string;
  readonly carriesWork: RegExp | undefined;
  /** It has kept something from a client or a server. */
  onBite(): void;
}

type Connection = Socket | ClientHttp2Session;

const reset = (): Error =>
  Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET', syscall: 'read' });

/** Makes faults on the real clients' sockets, so that their own errors, pools and reconnections take part. */
export class Wire {
  private readonly stops: (Stop | undefined)[];
  private readonly open = new Set<Connection>();
  /** Those whose two ends no longer agree, and which may hold locks. */
  private readonly spoiled = new Set<Connection>();
  private active: ActiveFault | undefined;
  /** The socket whose next answer is lost. */
  private losing: Socket | undefined;

  constructor(
    private readonly dependencies: Runtime['dependencies'],
    /** Nothing listens there, so that a refusal is the system's own. */
    private readonly closedPort: number,
  ) {
    const sessions = processWide<object | undefined>('http2-session', () => undefined);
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
        (socket, args, push) => (args[0] !== null && this.drops(socket)) || push.apply(socket, args),
      ),
      sessions &&
        wrap<ClientHttp2Session>(sessions, 'request', (session, args, request) =>
          this.request(session, args, request),
        ),
    ];
  }

  /** Whether two names are of one server. */
  isSame(address: string | undefined, other: string): boolean {
    const { isLoopback } = this.dependencies;
    if (address === undefined || address === other) return address === other;
    return isLoopback(address) && isLoopback(other) && address.split(':').at(-1) === other.split(':').at(-1);
  }

  begin(active: ActiveFault): void {
    this.active = active;
    if (active.fault !== 'down') return;
    // Not at once, since the answer before it may be being read.
    process.nextTick(() => {
      for (const connection of this.open) {
        if (this.faultOn(connection) !== 'down' || connection.destroyed) continue;
        this.spoiled.add(connection);
        if (connection instanceof Socket) connection.push(null);
        else connection.destroy();
      }
    });
  }

  heal(): void {
    this.active = this.losing = undefined;
    for (const connection of this.spoiled) connection.destroy();
    this.spoiled.clear();
    for (const connection of this.open) if (connection.destroyed) this.open.delete(connection);
  }

  stop(): void {
    this.heal();
    for (const stop of this.stops) stop?.();
  }

  private faultOn(connection: Connection): Fault | undefined {
    const address = this.dependencies.addressOfSocket(
      connection instanceof Socket ? connection : connection.socket,
    );
    if (address !== undefined) this.open.add(connection);
    return this.active && this.isSame(address, this.active.address) ? this.active.fault : undefined;
  }

  private connect(socket: Socket, args: unknown[], connect: Method<Socket>): unknown {
    this.dependencies.noteAddress(socket, args);
    if (this.faultOn(socket) !== 'down') return connect.apply(socket, args);
    this.active!.onBite();
    connect.call(
      socket,
      { host: '127.0.0.1', port: this.closedPort },
      ...args.flat().filter((arg) => typeof arg === 'function'),
    );
    // The watcher further in has just noted the closed port.
    this.dependencies.noteAddress(socket, args);
    return socket;
  }

  private write(socket: Socket, chunks: unknown[], args: unknown[], write: Method<Socket>): unknown {
    const fault = this.faultOn(socket);
    if (fault === 'answer lost') {
      const bytes = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk as string)));
      if (this.active!.carriesWork?.test(bytes.toString('latin1'))) this.losing ??= socket;
    }
    if (!fault || fault === 'answer lost' || socket.connecting) return write.apply(socket, args);
    this.spoiled.add(socket);
    this.active!.onBite();
    return (args.at(-1) as (error?: Error) => void)(fault === 'down' ? reset() : undefined);
  }

  /** Says whether what has arrived is kept from the client. */
  private drops(socket: Socket): boolean {
    if (socket === this.losing) return this.loseAnswer(socket);
    const fault = this.faultOn(socket);
    if (fault !== 'down' && fault !== 'hangs') return false;
    this.spoiled.add(socket);
    if (fault === 'hangs') this.active!.onBite();
    return true;
  }

  private loseAnswer(connection: Connection): true {
    this.active?.onBite();
    this.active = this.losing = undefined;
    connection.destroy(reset());
    return true;
  }

  /** HTTP/2 reads and writes past its socket, so its faults are made on the stream. */
  private request(
    session: ClientHttp2Session,
    args: unknown[],
    request: Method<ClientHttp2Session>,
  ): unknown {
    const fault = this.faultOn(session);
    if (fault === 'hangs' || (fault === 'down' && !session.connecting))
      return request.apply(this.silentSession(fault), args);
    const stream = request.apply(session, args) as ClientHttp2Stream;
    // Asked again, since the fault may have begun with this request.
    if (this.faultOn(session) === 'answer lost') this.loseResponse(stream, session);
    return stream;
  }

  private silentSession(fault: Fault): ClientHttp2Session {
    const nowhere = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
    const silent = connectHttp2('http://localhost', { createConnection: () => nowhere }).on(
      'error',
      () => undefined,
    );
    this.spoiled.add(silent);
    this.active!.onBite();
    if (fault === 'down') setImmediate(() => silent.destroy(reset()));
    return silent;
  }

  private loseResponse(stream: ClientHttp2Stream, session: ClientHttp2Session): void {
    const { active } = this;
    let isLost = false;
    wrap(stream, 'emit', (self, args, emit) => {
      if (args[0] === 'response' && this.active === active) isLost = this.loseAnswer(session);
      return (
        (isLost && ['response', 'data', 'trailers', 'end'].includes(args[0] as string)) ||
        emit.apply(self, args)
      );
    });
  }
}
