// One client in a process of its own. Each message is a turn, answered with the time per call.
import { AsyncLocalStorage } from 'node:async_hooks';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import pg from 'pg';

const CALLS = 200;

const [way, client, port] = process.argv.slice(2) as [string, keyof typeof CLIENTS, string];
const address = { host: '127.0.0.1', port: Number(port) };

const CLIENTS = {
  pg() {
    const pool = new pg.Pool({ ...address, user: 'test', database: 'postgres' });
    return (id: number) => pool.query('select * from products where id between $1 and $2', [id, id]);
  },
  ioredis() {
    const redis = new Redis(address);
    return (id: number) => redis.get(`product:${id}`);
  },
  fetch: () => (id: number) => fetch(`http://${address.host}:${port}/${id}`).then((answer) => answer.json()),
};
const call = CLIENTS[client]();

async function microsecondsPerCall(): Promise<number> {
  const start = performance.now();
  for (let id = 1; id <= CALLS; id++) await call(id);
  return ((performance.now() - start) * 1_000) / CALLS;
}

/** With no watcher at all, but in an async context as a request is, since that has a cost of its own on Node 20. */
const storage = new AsyncLocalStorage<object>();
let turn = (): Promise<number> => storage.run({}, microsecondsPerCall);
if (way === 'watched') {
  const module = ResilienceModule.forRoot({ policies: { products: { retry: {} } } });
  const app = await NestFactory.createApplicationContext(module, { logger: false });
  const resilience = app.get(ResilienceService);
  if (!resilience.audit().watchers.includes(client)) throw new Error(`${client} is not watched`);
  turn = () => resilience.execute('products', microsecondsPerCall);
}

process.on('message', () => void turn().then((time) => process.send!(time)));
process.send!(true);
