import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

interface Cut {
  readonly pattern: RegExp;
  /** `'before'` the server has the message, or `'after'` it has acted on it. */
  readonly when: 'before' | 'after';
  readonly repeats?: boolean;
}

/** A TCP proxy on loopback that drops a connection at a chosen message, or lets connections go silent. */
export class CuttingProxy {
  port = 0;
  /** How many connections it has accepted so far. */
  accepted = 0;
  private silencesNewConnections = false;
  private readonly silent = new WeakSet<Socket>();
  private readonly cuts = new Set<Cut>();
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer({ noDelay: true, allowHalfOpen: true }, (client) =>
    this.relay(client),
  );

  private constructor(private target: number) {}

  static async start(target: number, port = 0): Promise<CuttingProxy> {
    const proxy = new CuttingProxy(target);
    await once(proxy.server.listen(port, '127.0.0.1'), 'listening');
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  /** Drops the next connection that sends a matching message. */
  cut(when: Cut['when'], pattern: RegExp): void {
    this.cuts.add({ when, pattern });
  }

  /** Drops every connection that sends a matching message. */
  cutEvery(when: Cut['when'], pattern: RegExp): void {
    this.cuts.add({ when, pattern, repeats: true });
  }

  forgetCuts(): void {
    this.cuts.clear();
  }

  /**
   * The open connections carry nothing more in either direction, not even a close, as when a NAT has forgotten them.
   * New connections work, unless `newConnections` is set: then they are accepted and silent too, until `resume()`.
   */
  silence({ newConnections = false } = {}): void {
    this.silencesNewConnections = newConnections;
    for (const socket of this.sockets) this.silent.add(socket);
  }

  /** New connections work again. Those that went silent stay so. */
  resume(): void {
    this.silencesNewConnections = false;
  }

  /** New connections lead to another port, as when a DNS name moves. The open ones stay where they are. */
  switchTo(target: number): void {
    this.target = target;
  }

  /** Closes every open connection. New ones work. */
  dropConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  stop(): void {
    this.server.close();
    this.dropConnections();
  }

  private relay(client: Socket): void {
    this.accepted++;
    const server = connect({ port: this.target, host: '127.0.0.1', noDelay: true });
    const isSilent = () => this.silent.has(client);
    let dropsAnswer = false;
    for (const socket of [client, server]) {
      this.sockets.add(socket);
      if (this.silencesNewConnections) this.silent.add(socket);
      socket.on('error', () => undefined);
      socket.on('close', () => {
        if (!isSilent()) [client, server].forEach((each) => this.sockets.delete(each.destroy()));
      });
    }
    client.on('end', () => {
      if (!isSilent()) client.end();
    });
    server.on('data', (answer) => {
      if (isSilent()) return;
      if (dropsAnswer) client.destroy();
      else client.write(answer);
    });
    client.on('data', (message) => {
      if (isSilent()) return;
      const cut = [...this.cuts].find(({ pattern }) => pattern.test(message.toString('latin1')));
      if (cut && !cut.repeats) this.cuts.delete(cut);
      dropsAnswer ||= cut?.when === 'after';
      if (cut?.when === 'before') client.destroy();
      else server.write(message);
    });
  }
}
