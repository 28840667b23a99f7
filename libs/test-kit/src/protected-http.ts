import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { connect, type Socket } from 'node:net';
import type { Provider } from '@nestjs/common';
import type { ProtectClientsOptions } from 'nestjs-breakwater';
import { freePort } from '../../servers/src/free-port.js';
import type { FlakyServer } from '../../servers/src/flaky-server.js';
import { afterTest, startServer, until } from './fixtures.js';
import { startContext, type TestContext } from './nest-app.js';

export interface Restartable {
  stop(): Promise<unknown>;
  listen(): Promise<unknown>;
}

export interface ProtectedHttp extends TestContext {
  /** It closes each connection, so that no request meets one that a stop has cut. */
  readonly server: FlakyServer;
  /** What protection has done so far, such as `'held'`. */
  readonly actions: string[];
  /** Sends while a server is stopped, and starts it again once the call is held and `meanwhile` has ended. */
  acrossRestart<Result>(
    stopped: Restartable,
    send: () => Promise<Result>,
    meanwhile?: () => unknown,
  ): Promise<Result>;
}

/** An app with `protectClients`, and a server for it to call. By default a hold outlasts any stall of the machine. */
export async function startProtectedHttp(
  protectClients: true | ProtectClientsOptions = { httpHold: '60s' },
  providers: Provider[] = [],
): Promise<ProtectedHttp> {
  const server = await startServer(() => ({ body: { ok: true }, headers: { connection: 'close' } }));
  const context = await startContext({ resilience: { protectClients }, providers });
  const actions: string[] = [];
  context.resilience.events$.subscribe((event) => event.type === 'protection' && actions.push(event.action));
  return {
    ...context,
    server,
    actions,
    async acrossRestart(stopped, send, meanwhile) {
      await stopped.stop();
      const before = actions.length;
      const sending = send();
      await Promise.race([sending, until(() => actions.includes('held', before))]);
      await Promise.race([sending, meanwhile?.()]);
      await stopped.listen();
      return sending;
    },
  };
}

/** A proxy that forwards plain requests and opens tunnels, only ever to loopback. It is stopped when the test ends. */
export async function startHttpProxy(): Promise<
  Restartable & { readonly url: string; readonly port: number }
> {
  const [host, port] = ['127.0.0.1', await freePort()];
  const tunnels: Socket[] = [];
  const server = createServer((incoming, response) => {
    const { port: target, pathname: path } = new URL(incoming.url!);
    const { method, headers } = incoming;
    // Without an agent, so that the proxy itself is not protected.
    const createConnection = (): Socket => connect(Number(target), host);
    const forwarded = httpRequest({ path, method, headers, createConnection }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
    incoming.pipe(forwarded.on('error', () => response.writeHead(502, { connection: 'close' }).end()));
  }).on('connect', (incoming, client: Socket) => {
    const upstream = connect(Number(incoming.url!.split(':').at(-1)), host, () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(upstream).pipe(client);
    });
    tunnels.push(client, upstream);
    upstream.on('error', () => client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'));
    client.on('error', () => upstream.destroy());
  });
  const listen = (): Promise<unknown> => once(server.listen(port, host), 'listening');
  const stop = async (): Promise<void> => {
    for (const socket of tunnels.splice(0)) socket.destroy();
    server.closeAllConnections();
    if (server.listening) await once(server.close(), 'close');
  };
  await listen();
  afterTest(stop);
  return { url: `http://${host}:${port}`, port, listen, stop };
}
