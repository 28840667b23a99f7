import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { ISocketFactory } from 'kafkajs';

export const KAFKA_ERRORS = { unknownTopic: 3, messageTooLarge: 10, notAuthorized: 29 } as const;
const PRODUCE = 0;

/** Sends a client's connections through a proxy, although the broker advertises its own port. */
export function socketsThrough(port: number): ISocketFactory {
  return ({ onConnect }) => connect({ host: '127.0.0.1', port, noDelay: true }, onConnect);
}

/** Refuses chosen produce requests as a broker would. The mock cluster has no size limit, and makes any topic. */
export class RefusingKafkaProxy {
  port = 0;
  refused = 0;
  /** Returns the error code for a produce request of this topic and size, or nothing to let it pass. */
  refuse: (topic: string, bytes: number) => number | undefined = () => undefined;
  private readonly server = createServer({ noDelay: true }, (client) => this.relay(client));

  private constructor(private readonly target: number) {}

  static async start(target: number): Promise<RefusingKafkaProxy> {
    const proxy = new RefusingKafkaProxy(target);
    await once(proxy.server.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  stop(): void {
    this.server.close();
  }

  private relay(client: Socket): void {
    const broker = connect({ host: '127.0.0.1', port: this.target, noDelay: true });
    for (const socket of [client, broker])
      socket.on('error', () => undefined).on('close', () => [client.destroy(), broker.destroy()]);
    onFrames(broker, (frame) => client.write(frame));
    onFrames(client, (frame) => {
      const refusal = frame.readInt16BE(4) === PRODUCE ? this.refusalOf(frame) : undefined;
      if (refusal) client.write(refusal);
      else broker.write(frame);
    });
  }

  /** Reads and writes version 7 of Produce, with one topic and one partition. */
  private refusalOf(request: Buffer): Buffer | undefined {
    const afterText = (at: number): number => at + 2 + Math.max(0, request.readInt16BE(at));
    // The client id and the transactional id, then acks and the timeout.
    const topicsAt = afterText(afterText(12)) + 6;
    const partitionsAt = afterText(topicsAt + 4);
    const code = this.refuse(request.toString('utf8', topicsAt + 6, partitionsAt), request.length);
    if (code === undefined) return undefined;
    this.refused += 1;
    // The error code, three offsets or times, and the throttle time.
    const result = Buffer.alloc(30);
    result.writeInt16BE(code);
    const frame = Buffer.concat([
      request.subarray(4, 12),
      request.subarray(topicsAt, partitionsAt + 8),
      result,
    ]);
    frame.writeInt32BE(frame.length - 4);
    return frame;
  }
}

function onFrames(socket: Socket, use: (frame: Buffer) => void): void {
  let unread = Buffer.alloc(0);
  socket.on('data', (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    for (let end; unread.length >= 4 && unread.length >= (end = 4 + unread.readInt32BE());) {
      use(unread.subarray(0, end));
      unread = unread.subarray(end);
    }
  });
}
