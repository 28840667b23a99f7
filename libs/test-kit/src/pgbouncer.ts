import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../servers/src/free-port.js';
import { serverHome } from '../../servers/src/server-home.js';
import { kill, launch, untilListening } from '../../servers/src/server-process.js';
import { afterTest } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithPgbouncer = describeWith(
  'pgbouncer',
  'install PgBouncer (Debian: apt-get install pgbouncer) and add /usr/sbin to PATH',
);

/** A PgBouncer in transaction mode, in front of this server until the test ends. Returns its port. */
export async function startPgbouncer(serverPort: number, settings: Record<string, number>): Promise<number> {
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
    `postgres = host=127.0.0.1 port=${serverPort} user=test`,
    '[pgbouncer]',
    ...Object.entries(all).map(([name, value]) => `${name} = ${value}`),
  ];
  writeFileSync(join(directory, 'pgbouncer.ini'), `${lines.join('\n')}\n`);
  const child = launch('pgbouncer', ['pgbouncer.ini'], options);
  afterTest(() => kill(child).then(() => rmSync(directory, { recursive: true })));
  await untilListening(port, child);
  return port;
}
