import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import mysql from 'mysql2/promise';
import { freePort } from '../../servers/src/free-port.js';
import { serverHome } from '../../servers/src/server-home.js';
import { until } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithMariadb = describeWith(
  'mariadbd',
  'install MariaDB (Debian: apt-get install mariadb-server-core) and add /usr/sbin to PATH',
);

/** A new MariaDB server on a free loopback port, with an empty database `test`. */
export async function startMariadb(): Promise<{ readonly port: number; stop(): Promise<void> }> {
  const { directory, options } = serverHome('mariadb');
  const port = await freePort();
  const settings = [
    `datadir=${directory}`,
    `socket=${directory}/socket`,
    `port=${port}`,
    'bind-address=127.0.0.1',
    'innodb-flush-log-at-trx-commit=0',
  ];
  const server = spawn(
    'mariadbd',
    ['--no-defaults', '--skip-grant-tables', ...settings.map((each) => `--${each}`)],
    options,
  );
  await until(async () => {
    const connection = await mysql
      .createConnection({ host: '127.0.0.1', port, user: 'root' })
      .catch(() => undefined);
    await connection?.query('create database test');
    await connection?.end();
    return connection;
  });
  return {
    port,
    async stop() {
      server.kill('SIGKILL');
      await once(server, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
