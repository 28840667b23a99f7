import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { freePort } from '../../free-port/src/index.js';
import { until } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithPostgres = describeWith(
  'initdb',
  'install PostgreSQL (Debian: apt-get install postgresql) and add its bin folder to PATH',
);

const NOBODY = { uid: 65_534, gid: 65_534 };

export interface Postgres {
  readonly pool: pg.Pool;
  stop(): Promise<void>;
}

/** A new PostgreSQL server on a free loopback port. */
export async function startPostgres(): Promise<Postgres> {
  const directory = mkdtempSync(join(tmpdir(), 'breakwater-postgres-'));
  // PostgreSQL will not run as root.
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  if (user) chownSync(directory, user.uid, user.gid);
  const options = { ...user, cwd: directory, stdio: 'ignore' } as const;
  execFileSync('initdb', ['-D', 'data', '-U', 'test', '--auth=trust', '--no-sync', '--locale=C'], options);

  const port = await freePort();
  const settings = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'deadlock_timeout=50ms',
  ];
  const server = spawn(
    'postgres',
    ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting])],
    options,
  );
  const pool = new pg.Pool({ host: '127.0.0.1', port, user: 'test', database: 'postgres' });
  await until(() => pool.query('select 1').catch(() => false));

  return {
    pool,
    async stop() {
      await pool.end();
      server.kill('SIGTERM');
      await once(server, 'exit');
      rmSync(directory, { recursive: true });
    },
  };
}
