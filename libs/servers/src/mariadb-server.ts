import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import { freePort } from './free-port.js';
import { serverHome } from './server-home.js';

/** A commit survives a kill of the process. No test survives the machine, so none waits for the disk. */
const KEEPS_COMMITS = ['innodb-flush-log-at-trx-commit=2', 'debug-no-sync'];
/** The defaults take longer to start. */
const SMALL = ['innodb-log-file-size=8M', 'innodb-buffer-pool-size=32M'];

/** A real `mariadbd` from PATH, on a free loopback port, that can be shut down, killed, frozen and started again. */
export class MariadbServer {
  private readonly home = serverHome('mariadb');
  private process: ChildProcess | undefined;

  private constructor(readonly port: number) {}

  /** A new server with an empty database `test`. Any user may log in, with any password. */
  static async start(): Promise<MariadbServer> {
    const server = new MariadbServer(await freePort());
    await server.restart();
    return server;
  }

  /** Starts the server with the data that it had, after a shutdown if it still runs. */
  async restart(): Promise<void> {
    await this.shutDown();
    const { directory, options } = this.home;
    const settings = [
      `datadir=${directory}`,
      `socket=${directory}/socket`,
      `port=${this.port}`,
      'bind-address=127.0.0.1',
      'skip-name-resolve',
      ...KEEPS_COMMITS,
      ...SMALL,
    ];
    const flags = ['--no-defaults', '--skip-grant-tables', ...settings.map((each) => `--${each}`)];
    const child = (this.process = spawn('mariadbd', flags, options));
    await once(child, 'spawn');
    while (!(await this.query('create database if not exists test').then(Boolean, () => false))) {
      if (child.exitCode !== null || child.signalCode !== null)
        throw new Error('mariadbd ended before it was ready');
      await sleep(10);
    }
  }

  /** The server keeps its connections, and answers nothing. */
  freeze(): void {
    this.process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.process?.kill('SIGCONT');
  }

  /** A clean shutdown, as in a deploy. */
  shutDown(): Promise<void> {
    this.thaw();
    return this.end('SIGTERM');
  }

  kill(): Promise<void> {
    return this.end('SIGKILL');
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.home.directory, { recursive: true, force: true });
  }

  /** Runs statements as `root`, on a connection of their own. */
  async query(sql: string): Promise<Record<string, unknown>[]> {
    const login = { host: '127.0.0.1', port: this.port, user: 'root' };
    const connection = await mysql.createConnection({ ...login, multipleStatements: true });
    const [rows] = await connection.query(sql).finally(() => connection.end());
    return rows as [];
  }

  /** Until the next restart only `root` and `app` may log in, and `SET GLOBAL read_only = 1` binds `app`. */
  async enableAccounts(): Promise<void> {
    const [settings] = await this.query('select @@character_sets_dir as charsets');
    const share = dirname(String(settings?.charsets));
    const script = readdirSync(share).find((name) => name.endsWith('_system_tables.sql'))!;
    await this.query(`create database if not exists mysql; use mysql;
      ${readFileSync(join(share, script), 'utf8')}
      flush privileges;
      grant all on *.* to root@'%' with grant option;
      grant all on test.* to app@'%'`);
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    const child = this.process;
    this.process = undefined;
    if (child?.kill(signal)) await once(child, 'exit');
  }
}
