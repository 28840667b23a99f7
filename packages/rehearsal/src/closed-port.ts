import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** A loopback port that refuses connections. */
export interface ClosedPort {
  readonly port: number;
  release(): void;
}

/** A connection to the port stays open, or the system could give the port to the server of a test that runs beside this one. */
export async function holdClosedPort(): Promise<ClosedPort> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const client = connect(port, '127.0.0.1');
  const [accepted] = (await once(server, 'connection')) as [Socket];
  server.close();
  const ends = [client, accepted].map((end) => end.on('error', () => undefined));
  return { port, release: () => ends.forEach((end) => end.destroy()) };
}
