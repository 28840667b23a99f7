// A route with three queries and a cache read, in a process of its own. Each message is answered with its CPU time.
import { Controller, Get, Module, type ModuleMetadata, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { ResilienceModule } from 'nestjs-breakwater';
import pg from 'pg';
import { requestId } from '../request-id.js';
import { settleHeap } from './settle-heap.js';

const IMPORTS = {
  alone: () => [],
  'request id': () => [],
  'forRoot()': () => [ResilienceModule.forRoot()],
  protectClients: () => [ResilienceModule.forRoot({ protectClients: true })],
} satisfies Record<string, () => ModuleMetadata['imports']>;

export type Setup = keyof typeof IMPORTS;

const [setup, postgresPort, redisUrl] = process.argv.slice(2) as [Setup, string, string];
const pool = new pg.Pool({
  host: '127.0.0.1',
  port: Number(postgresPort),
  user: 'test',
  database: 'postgres',
});
const redis = new Redis(redisUrl);

@Controller()
class OrdersController {
  @Get('orders/:id')
  async show(@Param('id') id: string): Promise<object> {
    const currency = await redis.get('currency');
    const [order] = (await pool.query<{ customer: number }>('select * from orders where id = $1', [id])).rows;
    const customers = await pool.query<object>('select * from customers where id = $1', [order!.customer]);
    const lines = await pool.query<object>('select * from lines where order_id = $1', [id]);
    return { ...order, currency, customer: customers.rows[0], lines: lines.rows };
  }
}

@Module({ imports: IMPORTS[setup](), controllers: [OrdersController] })
class App {}

const app = await NestFactory.create(App, { logger: false });
if (setup === 'request id') app.use(requestId);
await app.listen(0, '127.0.0.1');
settleHeap();

process.on('message', () => {
  const { user, system } = process.cpuUsage();
  process.send!(user + system);
});
process.send!(Number(new URL(await app.getUrl()).port));
