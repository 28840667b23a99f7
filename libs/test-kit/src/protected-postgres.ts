import { chownSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import { Controller, Get, Param } from '@nestjs/common';
import { type ProtectClientsOptions, ResilienceService } from 'nestjs-breakwater';
import pg from 'pg';
import type { Postgres } from '../../servers/src/postgres-server.js';
import { CuttingProxy } from './cutting-proxy.js';
import { afterTest, until } from './fixtures.js';
import { startApp, type TestApp, type TestAppOptions } from './nest-app.js';
import { startPostgres } from './postgres.js';
import { loginTo } from './sql-clients.js';
import { selfSigned } from './tls-front.js';

/** A hold that outlasts a restart on any machine. */
export const LONG_HOLD: ProtectClientsOptions = { databaseHold: '60s' };

export const PG_VERSIONS = Object.entries({
  'the newest pg': pg,
  'an older pg': createRequire(import.meta.url)('pg-copy') as typeof pg,
});

export interface ProtectedApp extends TestApp {
  /** What protection has done so far, in order. */
  readonly actions: string[];
  untilHeld: () => Promise<void>;
  /** Runs the work as the handler of a real request, and gives its outcome. */
  inRequest: <Result>(work: () => Promise<Result>) => Promise<Result>;
}

export async function startProtected(
  protectClients: ProtectClientsOptions | boolean = true,
  options: TestAppOptions = {},
): Promise<ProtectedApp> {
  const handlers: (() => Promise<unknown>)[] = [];
  @Controller()
  class Work {
    @Get(':id')
    async run(@Param('id') id: string): Promise<void> {
      await handlers[Number(id)]!();
    }
  }
  const started = await startApp('express', {
    ...options,
    controllers: [Work],
    resilience: { protectClients },
  });
  async function inRequest<Result>(work: () => Promise<Result>): Promise<Result> {
    let outcome!: Promise<Result>;
    await started.get(`/${handlers.push(() => (outcome = work()).catch(() => undefined)) - 1}`);
    return outcome;
  }

  const actions: string[] = [];
  started.app
    .get(ResilienceService)
    .events$.subscribe((event) => event.type === 'protection' && actions.push(event.action));
  return { ...started, actions, inRequest, untilHeld: () => until(() => actions.includes('held')) };
}

/** A server for the tests of the enclosing block. Each finds it running and writable, with an empty table `marks`. */
export class TestPostgres {
  server!: Postgres;

  constructor() {
    beforeAll(async () => {
      this.server = await startPostgres();
      await this.server.pool.query('create table marks (name text)');
    });
    beforeEach(async () => {
      this.server.thaw();
      await this.server.startAgain();
      await this.rows('delete from marks');
    });
    afterAll(() => this.server.stop());
  }

  get port(): number {
    return this.server.port;
  }

  async rows(sql: string): Promise<Record<string, unknown>[]> {
    return (await this.server.pool.query<Record<string, unknown>>(sql)).rows;
  }

  async marks(): Promise<unknown[]> {
    return (await this.rows('select name from marks order by name')).map(({ name }) => name);
  }

  /** A proxy in front of the server, until the test ends. */
  async proxy(): Promise<CuttingProxy> {
    const proxy = await CuttingProxy.start(this.port);
    afterTest(() => proxy.stop());
    return proxy;
  }

  /** The open connections stay, and refuse writes until the test ends, as those of a demoted primary do. */
  async demote(): Promise<void> {
    const setReadOnly = async (value: string): Promise<void> => {
      await this.rows(`alter system set default_transaction_read_only = ${value}`);
      await this.rows('select pg_reload_conf()');
      await until(
        async () => (await this.rows('show transaction_read_only'))[0]!.transaction_read_only === value,
      );
    };
    afterTest(() => setReadOnly('off'));
    await setReadOnly('on');
  }

  /** From its next start, the server also takes TLS. Returns the options of a client that insists on that. */
  async enableTls(): Promise<pg.ClientConfig> {
    const directory = String((await this.rows('show data_directory'))[0]!.data_directory);
    const { uid, gid } = statSync(directory);
    const { key, cert } = selfSigned();
    for (const [name, content] of Object.entries({ key, crt: cert })) {
      writeFileSync(`${directory}/server.${name}`, content, { mode: 0o600 });
      chownSync(`${directory}/server.${name}`, uid, gid);
    }
    await this.rows('alter system set ssl = on');
    return { ssl: { ca: cert, servername: 'localhost' } };
  }

  /** Freezes the server until `thaw()`, or until the test ends. */
  freeze(): void {
    this.server.freeze();
    afterTest(() => this.server.thaw());
  }

  /** A pool with no error listener, which is ended with the test. */
  pool(options: pg.PoolConfig = {}, driver: Pick<typeof pg, 'Pool'> = pg): pg.Pool {
    const pool = new driver.Pool({ ...loginTo('postgres', this.port), ...options });
    afterTest(() => pool.ending || pool.end());
    return pool;
  }

  /** The same, with one idle connection. */
  async warmPool(options?: pg.PoolConfig, driver?: typeof pg): Promise<pg.Pool> {
    const pool = this.pool(options, driver);
    await pool.query('select 1');
    return pool;
  }

  /** A client of no pool, which is not yet connected, and is ended with the test. */
  client(options: pg.ClientConfig = {}): pg.Client {
    const client = new pg.Client({ ...loginTo('postgres', this.port), ...options });
    afterTest(() => client.end());
    return client.on('error', () => undefined);
  }

  /** Stops the server, and waits until the pool has heard of it. */
  async shutDownUnder(pool: pg.Pool): Promise<void> {
    await this.server.shutDown();
    await until(() => pool.totalCount === 0);
  }
}

export const insert = (name: string): string => `insert into marks values ('${name}')`;
