// A Nest app with `protectClients`, whose argument is that option. It has no top-level await, so that it can be CommonJS too.
import { Body, Controller, Module, type OnApplicationShutdown, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { type ProtectClientsOptions, ResilienceModule, ResilienceService, Timeout } from 'nestjs-breakwater';
import OpenAI from 'openai';
import pg from 'pg';
import { OpenResources } from './open-resources.js';

interface Database {
  readonly port: number;
  readonly max?: number;
}

/** Each request names the servers to use, so that one process serves many tests. */
interface Order {
  readonly id: string;
  readonly database: Database;
  readonly standby: Database;
  readonly redisUrl: string;
  readonly url: string;
  readonly tenant?: string;
  readonly count?: number;
  /** Whether a transaction waits for `openGate` after its INSERT. */
  readonly isGated?: boolean;
  readonly readsOnPool?: boolean;
}

const ignore = (): undefined => undefined;

class Clients implements OnApplicationShutdown {
  private readonly pools = new Map<string, pg.Pool>();
  private readonly caches = new Map<string, Redis>();

  /** A checked-out client gets no listener for its errors, as in most apps. */
  pool(database: Database): pg.Pool {
    const key = JSON.stringify(database);
    const login = { host: '127.0.0.1', user: 'test', database: 'postgres', ...database };
    if (!this.pools.has(key)) this.pools.set(key, new pg.Pool(login).on('error', ignore));
    return this.pools.get(key)!;
  }

  cache(url: string): Redis {
    if (!this.caches.has(url)) this.caches.set(url, new Redis(url).on('error', ignore));
    return this.caches.get(url)!;
  }

  async onApplicationShutdown(): Promise<void> {
    for (const cache of this.caches.values()) cache.disconnect();
    const ending = [...this.pools.values()].map((pool) => pool.end());
    this.caches.clear();
    this.pools.clear();
    await Promise.all(ending);
  }
}

/** What has become of the calls that `startCalls` made. */
const background = { succeeded: 0, failed: 0 };

@Controller()
class OrdersController {
  private readonly gated: (() => void)[] = [];

  constructor(private readonly clients: Clients) {}

  @Post('read')
  async read(@Body() { database }: Order): Promise<object> {
    return (await this.clients.pool(database).query<object>('select count(*) from accounts')).rows;
  }

  @Post('readCache')
  async readCache(@Body() { redisUrl }: Order): Promise<object> {
    return { value: await this.clients.cache(redisUrl).get('key') };
  }

  @Post('readWithFailover')
  readWithFailover(@Body() order: Order): Promise<object> {
    return this.read(order).catch(() => this.read({ ...order, database: order.standby }));
  }

  @Post('readTenant')
  async readTenant(@Body() { database, tenant, id }: Order): Promise<object> {
    const pool = this.clients.pool(database);
    if (tenant) await pool.query("select set_config('app.tenant', $1, false)", [tenant]);
    return (await pool.query<object>("select current_setting('app.tenant', true) as tenant, $1 as id", [id]))
      .rows;
  }

  @Post('readWhileBlocked')
  readWhileBlocked(@Body() order: Order): Promise<unknown> {
    const pool = this.clients.pool(order.database);
    const reads = [0.2, 6.5].map((seconds) => pool.query('select 1 from pg_sleep($1)', [seconds]));
    const all = Promise.all([...reads, this.readCache(order), this.read(order)]);
    // A timer lets the reads be sent first.
    setTimeout(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6_000), 50);
    return all.then(() => ({}));
  }

  @Post('insertAndCharge')
  async insertAndCharge(@Body() order: Order): Promise<object> {
    await this.clients.pool(order.database).query('insert into marks values ($1)', [order.id]);
    return this.charge(order);
  }

  @Post('charge')
  async charge(@Body() { url, id }: Pick<Order, 'url' | 'id'>): Promise<object> {
    return (await fetch(url, { method: 'POST', body: id })).json() as Promise<object>;
  }

  @Post('listModels')
  async listModels(@Body() { url }: Order): Promise<void> {
    await new OpenAI({ baseURL: url, apiKey: 'key' }).models.list();
  }

  @Post('transact')
  async transact(@Body() order: Order): Promise<void> {
    const client = await this.clients.pool(order.database).connect();
    try {
      await client.query('begin');
      await client.query('insert into marks values ($1)', [order.id]);
      if (order.isGated) await new Promise<void>((open) => this.gated.push(open));
      if (order.readsOnPool) await this.readInTime(order);
      await client.query('commit');
    } catch (error) {
      await client.query('rollback').catch(ignore);
      throw error;
    } finally {
      client.release();
    }
  }

  @Post('countGated')
  countGated(): number {
    return this.gated.length;
  }

  @Post('openGate')
  openGate(): void {
    for (const open of this.gated.splice(0)) open();
  }

  @Post('closeClients')
  closeClients(): Promise<void> {
    return this.clients.onApplicationShutdown();
  }

  /** Starts charges and one read, and does not wait for them. */
  @Post('startCalls')
  startCalls(@Body() order: Order): void {
    for (const call of [this.read(order), ...Array.from({ length: order.count! }, () => this.charge(order))])
      call.then(
        () => background.succeeded++,
        () => background.failed++,
      );
  }

  @Timeout('1s')
  private readInTime(order: Order): Promise<object> {
    return this.read(order);
  }
}

const protectClients = JSON.parse(process.argv[2]!) as boolean | ProtectClientsOptions;

@Module({
  imports: [ResilienceModule.forRoot({ protectClients })],
  controllers: [OrdersController],
  providers: [Clients],
})
class App {}

async function main(): Promise<void> {
  const app = await NestFactory.create(App, { logger: false });
  const actions: Record<string, number> = {};
  app.get(ResilienceService).events$.subscribe((event) => {
    if (event.type !== 'protection') return;
    const key = `${event.action} ${event.address}`;
    actions[key] = (actions[key] ?? 0) + 1;
  });
  await app.listen(0, '127.0.0.1');

  const resources = new OpenResources();
  process.on('message', () => process.send!({ actions, background, ...resources.list() }));
  let closing: Promise<void> | undefined;
  process.on('SIGTERM', () => void (closing ??= app.close()));
  process.send!(await app.getUrl());
}

void main();
