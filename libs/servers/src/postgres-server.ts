import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { freePort } from './free-port.js';
import { serverHome } from './server-home.js';

export interface Postgres {
  readonly port: number;
  readonly pool: pg.Pool;
  stop(): Promise<void>;
}

/** A new PostgreSQL server on a free loopback port. */
export async function startPostgres(): Promise<Postgres> {
  const { directory, options } = serverHome('postgres');
  execFileSync('initdb', ['-D', 'data', '-U', 'test', '--auth=trust', '--no-sync', '--locale=C'], options);

  const port = await freePort();
  const settings = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'deadlock_timeout=50ms',
    'fsync=off',
  ];
  const server = spawn(
    'postgres',
    ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting])],
    options,
  );
  const pool = new pg.Pool({ host: '127.0.0.1', port, user: 'test', database: 'postgres' }).on(
    'error',
    () => undefined,
  );
  for (let tries = 0; !(await pool.query('select 1').catch(() => false)); tries++) {
    if (tries === 2_000) throw new Error('PostgreSQL did not start');
    await sleep(10);
  }

  return {
    port,
    pool,
    async stop() {
      await pool.end();
      server.kill('SIGINT');
      await once(server, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
