import { type INestApplicationContext, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import { jobsAt } from '../setting/connections.js';

/** An app with one idempotent tool and one that is not. Each tells the dependency its number. */
export async function startChargingApp(
  storeUrl: string,
  dependencyUrl: string,
  worker: boolean,
): Promise<INestApplicationContext> {
  const dependency = createFetch({ baseUrl: dependencyUrl });

  @Injectable()
  class Client {
    @Tool('charge')
    async charge(number: number): Promise<void> {
      await (await dependency(`/charge/${number}`, { method: 'POST' })).text();
    }

    @Tool('sync', { idempotent: true })
    async sync(number: number): Promise<void> {
      await (await dependency(`/sync/${number}`, { method: 'PUT' })).text();
    }
  }

  const jobs = await jobsAt(storeUrl, { worker, lockDuration: '1s' });
  @Module({ imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register()], providers: [Client] })
  class AppModule {}
  return NestFactory.createApplicationContext(AppModule, { logger: false });
}
