import { type INestApplicationContext, Injectable, Module, type OnModuleDestroy } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import pg from 'pg';

/** Release N of an app has the tools `write-0` to `write-N`. None is idempotent. */
export async function startRelease(
  release: number,
  redisUrl: string,
  databasePort: number,
  worker: boolean,
): Promise<INestApplicationContext> {
  const pool = new pg.Pool({ host: '127.0.0.1', port: databasePort, user: 'test', database: 'postgres' });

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

  const jobs = bullJobs({ connection: redisUrl, prefix: 'drill', worker });
  const closer: OnModuleDestroy = { onModuleDestroy: () => pool.end() };
  @Module({
    imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register()],
    providers: [...writers, { provide: 'pool', useValue: closer }],
  })
  class AppModule {}
  return (await NestFactory.createApplicationContext(AppModule, { logger: false })).enableShutdownHooks();
}
