import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import mongoose from 'mongoose';
import { afterTest } from './fixtures.js';

const { BSON } = mongoose.mongo;
const OP_QUERY = 2004;

/** Speaks enough of MongoDB's wire protocol for the real driver, since Debian has no server. */
export class MongoMock {
  /** The commands that arrived, such as `insert`. */
  readonly commands: string[] = [];
  /** It goes down for good after the next write, without answering it. */
  diesAfterWrite = false;
  /** What `find` finds. */
  documents: object[] = [];
  url = '';
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer((socket) => this.serve(socket));

  static async start(): Promise<MongoMock> {
    const mock = new MongoMock();
    await once(mock.server.listen(0, '127.0.0.1'), 'listening');
    mock.url = `mongodb://127.0.0.1:${(mock.server.address() as AddressInfo).port}/test?directConnection=true`;
    afterTest(() => mock.stop());
    return mock;
  }

  stop(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private serve(socket: Socket): void {
    this.sockets.add(socket.on('error', () => undefined));
    let pending = Buffer.alloc(0);
    socket.on('data', (data) => {
      pending = Buffer.concat([pending, data]);
      while (pending.length >= 4 && pending.length >= pending.readInt32LE()) {
        this.answer(socket, pending.subarray(0, pending.readInt32LE()));
        pending = pending.subarray(pending.readInt32LE());
      }
    });
  }

  private answer(socket: Socket, message: Buffer): void {
    const isLegacy = message.readInt32LE(12) === OP_QUERY;
    const [command = ''] = isLegacy
      ? ['hello']
      : Object.keys(BSON.deserialize(message.subarray(21, 21 + message.readInt32LE(21))));
    this.commands.push(command);
    if (command === 'insert' && this.diesAfterWrite) return this.stop();

    const hello = {
      ismaster: true,
      isWritablePrimary: true,
      setName: 'test',
      maxWireVersion: 21,
      minWireVersion: 0,
      logicalSessionTimeoutMinutes: 30,
    };
    const cursor = { id: BSON.Long.ZERO, ns: 'test.test', firstBatch: this.documents };
    const body = BSON.serialize({ ok: 1, n: command === 'insert' ? 1 : 0, cursor, ...hello });
    const head = Buffer.alloc(isLegacy ? 36 : 21);
    head.writeInt32LE(head.length + body.length, 0);
    head.writeInt32LE(message.readInt32LE(4), 8);
    head.writeInt32LE(isLegacy ? 1 : 2013, 12);
    if (isLegacy) head.writeInt32LE(1, 32);
    socket.write(Buffer.concat([head, body]));
  }
}
