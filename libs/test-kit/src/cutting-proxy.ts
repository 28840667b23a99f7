import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

interface Cut {
  readonly pattern: RegExp;
  /** `'before'` the server has the message, or `'after'` it has acted on it. */
  readonly when: 'before' | 'after';
}

/** A TCP proxy on loopback that drops a connection at a chosen message. */
export class CuttingProxy {
  port = 0;
  private readonly cuts = new Set<Cut>();
  private readonly sockets = new Set<Socket>();
  private readonly server = createServer({ noDelay: true }, (client) => this.relay(client));

  private constructor(private readonly target: number) {}

  static async start(target: number): Promise<CuttingProxy> {
    const proxy = new CuttingProxy(target);
    await once(proxy.server.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  /** Drops the next connection that sends a matching message. */
  cut(when: Cut['when'], pattern: RegExp): void {
    this.cuts.add({ when, pattern });
  }

  forgetCuts(): void {
    this.cuts.clear();
  }

  stop(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private relay(client: Socket): void {
    const server = connect({ port: this.target, host: '127.0.0.1', noDelay: true });
    let dropsAnswer = false;
    for (const socket of [client, server]) {
      this.sockets.add(socket);
      socket.on('error', () => undefined);
      socket.on('close', () => [client, server].forEach((each) => this.sockets.delete(each.destroy())));
    }
    server.on('data', (answer) => (dropsAnswer ? client.destroy() : client.write(answer)));
    client.on('data', (message) => {
      const cut = [...this.cuts].find(({ pattern }) => pattern.test(message.toString('latin1')));
      if (cut) this.cuts.delete(cut);
      dropsAnswer ||= cut?.when === 'after';
      if (cut?.when === 'before') client.destroy();
      else server.write(message);
    });
  }
}
