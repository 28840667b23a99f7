import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from './free-port.js';
import { serverHome } from './server-home.js';
import { kill, launch, type RunningServer, untilListening } from './server-process.js';

/** A PgBouncer in transaction mode, in front of this server's database `postgres`, where it logs in as `user`. */
export async function launchPgbouncer(
  serverPort: number,
  settings: Record<string, number> = {},
  user = 'test',
): Promise<RunningServer> {
  const { directory, options } = serverHome('pgbouncer');
  const port = await freePort();
  const all = {
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    auth_type: 'any',
    pool_mode: 'transaction',
    ...settings,
  };
  const lines = [
    '[databases]',
    `postgres = host=127.0.0.1 port=${serverPort} user=${user}`,
    '[pgbouncer]',
    ...Object.entries(all).map(([name, value]) => `${name} = ${value}`),
  ];
  writeFileSync(join(directory, 'pgbouncer.ini'), `${lines.join('\n')}\n`);
  const child = launch('pgbouncer', ['pgbouncer.ini'], options);
  await untilListening(port, child);
  return { port, stop: () => kill(child).then(() => rmSync(directory, { recursive: true })) };
}
