// A service whose charges are rows in PostgreSQL, and whose orders are shipped through the outbox.
import { Body, Controller, type INestApplication, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { Idempotent, ResilienceModule } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { redisStore } from 'nestjs-breakwater/redis';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import pg from 'pg';

export type Role = 'web' | 'worker' | 'submitter';

export async function startPayments(
  role: Role,
  redisUrl: string,
  databasePort: number,
): Promise<INestApplication> {
  const pool = new pg.Pool({
    host: '127.0.0.1',
    port: databasePort,
    user: 'test',
    database: 'postgres',
    max: 5,
  });

  @Controller()
  class Charges {
    @Post()
    @Idempotent({ scope: false })
    async charge(@Body() { order }: { readonly order: number }): Promise<object> {
      await pool.query('select pg_sleep(0.005)');
      await pool.query('insert into charges values ($1)', [order]);
      return { order };
    }
  }

  @Injectable()
  class Shipping {
    @Tool('ship')
    async ship(order: number): Promise<void> {
      await pool.query('insert into shipments select $1::int, exists (select from orders where id = $1)', [
        order,
      ]);
    }
  }

  const outbox = {
    dialect: 'postgres',
    query: (sql: string, values: string[]) => pool.query(sql, values),
  } as const;
  const resilience = ResilienceModule.forRoot(
    role === 'web'
      ? { store: redisStore(new Redis(redisUrl), { prefix: 'drill' }), idempotency: { lease: '2s' } }
      : {
          jobs: bullJobs({
            connection: redisUrl,
            prefix: 'drill',
            worker: role === 'worker',
            lockDuration: '2s',
            outbox,
          }),
        },
  );
  @Module({
    imports: [resilience, ToolsModule.register()],
    controllers: role === 'web' ? [Charges] : [],
    providers: [Shipping, { provide: 'pool', useValue: { onApplicationShutdown: () => pool.end() } }],
  })
  class App {}
  const app = await NestFactory.create(App, { logger: false });
  await app.listen(0, '127.0.0.1');
  return app;
}
