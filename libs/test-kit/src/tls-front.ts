import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { freePort } from '../../servers/src/free-port.js';
import { afterTest } from './fixtures.js';

let credentials: { key: Buffer; cert: Buffer } | undefined;

export function selfSigned(): { key: Buffer; cert: Buffer } {
  const home = mkdtempSync(join(tmpdir(), 'tls-'));
  const command =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert -days 2 ' +
    '-subj /CN=localhost -addext subjectAltName=DNS:localhost';
  execFileSync('openssl', command.split(' '), { cwd: home, stdio: 'ignore' });
  const made = { key: readFileSync(join(home, 'key')), cert: readFileSync(join(home, 'cert')) };
  rmSync(home, { recursive: true });
  return made;
}

export interface TlsFront {
  readonly url: string;
  /** The certificate for `localhost`, which is its own authority. */
  readonly ca: Buffer;
  /** The name that each client asked for in its handshake. */
  readonly serverNames: unknown[];
  listen(): Promise<unknown>;
  stop(): Promise<void>;
}

/** Serves a plain server over TLS, on IPv4 only. It is stopped when the test ends. */
export async function startTlsFront(plainUrl: string): Promise<TlsFront> {
  const port = await freePort();
  const serverNames: unknown[] = [];
  const sockets: Socket[] = [];
  const server = createServer((credentials ??= selfSigned()), (client) => {
    serverNames.push(client.servername);
    const upstream = connect(Number(new URL(plainUrl).port), '127.0.0.1');
    sockets.push(client, upstream);
    client.on('error', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  });
  const listen = (): Promise<unknown> => once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = async (): Promise<void> => {
    for (const socket of sockets.splice(0)) socket.destroy();
    if (server.listening) await once(server.close(), 'close');
  };
  await listen();
  afterTest(stop);
  return { url: `https://localhost:${port}`, ca: credentials.cert, serverNames, listen, stop };
}
