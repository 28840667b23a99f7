import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { ISocketFactory } from 'kafkajs';

export const KAFKA_ERRORS = { unknownTopic: 3, messageTooLarge: 10, notAuthorized: 29 } as const;
const [PRODUCE, SYNC_GROUP] = [0, 14];
const LEADER_DELAY_MS = 1_000;

/** Sends a client's connections through a proxy, although the broker advertises its own port. */
export function socketsThrough(port: number): ISocketFactory {
  return ({ onConnect }) => connect({ host: '127.0.0.1', port, noDelay: true }, onConnect);
}

/**
 * Makes up for what the mock cluster lacks. The mock has no size limit and makes any topic, so the proxy refuses chosen
 * produce requests. The mock also fails a member whose SyncGroup comes after the leader's, so the proxy delays the leader's.
 */
export class KafkaProxy {
  port = 0;
  /** Returns the error code for a produce request of this topic and size, or nothing to let it pass. */
  refuse: (topic: string, bytes: number) => number | undefined = () => undefined;
  private readonly clients = new Set<Socket>();
  private readonly server = createServer({ noDelay: true }, (client) => this.relay(client));

  private constructor(private readonly target: number) {}

  static async start(target: number): Promise<KafkaProxy> {
    const proxy = new KafkaProxy(target);
    await once(proxy.server.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  dropConnections(): void {
    for (const client of this.clients) client.destroy();
  }

  stop(): void {
    this.server.close();
    this.dropConnections();
  }

  private relay(client: Socket): void {
    const broker = connect({ host: '127.0.0.1', port: this.target, noDelay: true });
    this.clients.add(client.on('close', () => this.clients.delete(client)));
    for (const socket of [client, broker])
      socket.on('error', () => undefined).on('close', () => [client.destroy(), broker.destroy()]);
    onFrames(broker, (frame) => client.write(frame));
    onFrames(client, (frame) => {
      const refusal = frame.readInt16BE(4) === PRODUCE ? this.refusalOf(frame) : undefined;
      if (refusal) client.write(refusal);
      else if (assignsToOthers(frame)) setTimeout(() => broker.write(frame), LEADER_DELAY_MS);
      else broker.write(frame);
    });
  }

  /** Reads and writes version 7 of Produce, with one topic and one partition. */
  private refusalOf(request: Buffer): Buffer | undefined {
    // The client id and the transactional id, then acks and the timeout.
    const topicsAt = afterTexts(request, 12, 2) + 6;
    const partitionsAt = afterTexts(request, topicsAt + 4, 1);
    const code = this.refuse(request.toString('utf8', topicsAt + 6, partitionsAt), request.length);
    if (code === undefined) return undefined;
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

/** Reads version 3 of SyncGroup: the client and group ids, the generation, two member ids, and the assignments. */
function assignsToOthers(request: Buffer): boolean {
  if (request.readInt16BE(4) !== SYNC_GROUP) return false;
  return request.readInt32BE(afterTexts(request, afterTexts(request, 12, 2) + 4, 2)) > 1;
}

function afterTexts(frame: Buffer, at: number, count: number): number {
  return count === 0 ? at : afterTexts(frame, at + 2 + Math.max(0, frame.readInt16BE(at)), count - 1);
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
