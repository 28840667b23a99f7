// A service whose charges are rows in PostgreSQL, and whose orders are shipped by jobs that commit with them.
import { Body, Controller, type INestApplication, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Idempotent, ResilienceModule } from 'nestjs-breakwater';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import { jobsAt, poolAt, storeAt } from '../setting/connections.js';

/** A `direct-submitter` has no outbox, and so needs its queue in the database. */
export type Role = 'web' | 'worker' | 'submitter' | 'direct-submitter';

export async function startPayments(
  role: Role,
  storeUrl: string,
  databaseUrl: string,
): Promise<INestApplication> {
  const pool = poolAt(databaseUrl, 5);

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
      ? { store: await storeAt(storeUrl), idempotency: { lease: '2s' } }
      : {
          jobs: await jobsAt(storeUrl, {
            worker: role === 'worker',
            lockDuration: '2s',
            outbox: role === 'direct-submitter' ? undefined : outbox,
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
