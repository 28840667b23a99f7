import { type INestApplicationContext, Injectable, Module, type OnModuleDestroy } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import { jobsAt, poolAt } from '../setting/connections.js';

/** Release N of an app has the tools `write-0` to `write-N`. None is idempotent. */
export async function startRelease(
  release: number,
  storeUrl: string,
  databaseUrl: string,
  worker: boolean,
): Promise<INestApplicationContext> {
  const pool = poolAt(databaseUrl);

  const writers = Array.from({ length: release + 1 }, (_, since) => {
    @Injectable()
    class Writer {
      @Tool(`write-${since}`)
      async write(job: number): Promise<void> {
        await pool.query('select pg_sleep(0.1)');
        await pool.query('insert into runs values ($1, $2)', [job, release]);
      }
    }
    return Writer;
  });

  const jobs = await jobsAt(storeUrl, { worker });
  const closer: OnModuleDestroy = { onModuleDestroy: () => pool.end() };
  @Module({
    imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register()],
    providers: [...writers, { provide: 'pool', useValue: closer }],
  })
  class AppModule {}
  return (await NestFactory.createApplicationContext(AppModule, { logger: false })).enableShutdownHooks();
}
