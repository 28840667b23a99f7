import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { freePort } from './free-port.js';
import { serverHome } from './server-home.js';

export interface Postgres {
  readonly port: number;
  readonly pool: pg.Pool;
  /** A fast shutdown, as in a deploy. The data and the port are kept. */
  shutDown(): Promise<void>;
  /** Resolves when the server answers. Does nothing more if it is running. */
  startAgain(): Promise<void>;
  /** Suspends the server and its backends. Their sockets stay open, and the kernel still accepts new ones. */
  freeze(): void;
  thaw(): void;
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
  const pool = new pg.Pool({ host: '127.0.0.1', port, user: 'test', database: 'postgres' }).on(
    'error',
    () => undefined,
  );
  let server: ChildProcess | undefined;
  let frozen: number[] = [];

  async function startAgain(): Promise<void> {
    server ??= spawn('postgres', ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting])], options);
    for (let tries = 0; !(await pool.query('select 1').catch(() => false)); tries++) {
      if (tries === 2_000) throw new Error('PostgreSQL did not start');
      await sleep(10);
    }
  }

  function freeze(): void {
    const pid = server!.pid!;
    // The parent goes first, so that it starts no backend which the list would miss.
    signal([pid], 'SIGSTOP');
    frozen = [...childrenOf(pid), pid];
    signal(frozen, 'SIGSTOP');
  }

  function thaw(): void {
    signal(frozen, 'SIGCONT');
    frozen = [];
  }

  async function shutDown(): Promise<void> {
    if (!server) return;
    thaw();
    server.kill('SIGINT');
    await once(server, 'exit');
    server = undefined;
  }

  async function stop(): Promise<void> {
    thaw();
    await pool.end();
    await shutDown();
    rmSync(directory, { recursive: true });
  }

  await startAgain();
  return { port, pool, shutDown, startAgain, freeze, thaw, stop };
}

/** Each backend leads a process group of its own, so no one signal reaches them all. */
function childrenOf(parent: number): number[] {
  const lines = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n');
  const rows = lines.map((line) => line.trim().split(/\s+/).map(Number));
  return rows.filter(([, ppid]) => ppid === parent).map(([pid]) => pid!);
}

function signal(pids: readonly number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // A backend may have exited since it was listed.
    }
  }
}
