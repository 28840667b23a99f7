// One app in a process of its own. Each message is a turn, answered with the time per query.
import { NestFactory } from '@nestjs/core';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import pg from 'pg';

const QUERIES = 200;

const [watch, port, rows] = process.argv.slice(2);
const module = ResilienceModule.forRoot({
  watch: watch === 'watched',
  policies: { products: { retry: {} } },
});
const resilience = (await NestFactory.createApplicationContext(module, { logger: false })).get(
  ResilienceService,
);
const pool = new pg.Pool({ host: '127.0.0.1', port: Number(port), user: 'test', database: 'postgres' });

async function microsecondsPerQuery(): Promise<number> {
  const start = performance.now();
  for (let id = 1; id <= QUERIES; id++)
    await pool.query('select * from products where id between $1 and $2', [id, id + Number(rows) - 1]);
  return ((performance.now() - start) * 1_000) / QUERIES;
}

process.on(
  'message',
  () => void resilience.execute('products', microsecondsPerQuery).then((time) => process.send!(time)),
);
process.send!(resilience.audit().watchers.includes('pg'));
