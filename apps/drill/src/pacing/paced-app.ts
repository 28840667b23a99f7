import { type INestApplicationContext, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';
import { jobsAt, storeAt } from '../setting/connections.js';

/** An app with a tool under a rate limit that all its processes share, and a tool with no limit. */
export async function startPacedApp(
  storeUrl: string,
  endpointUrl: string,
  perSecond: number,
  worker: boolean,
): Promise<INestApplicationContext> {
  const endpoint = createFetch({ baseUrl: endpointUrl });

  @Injectable()
  class Client {
    @Tool('deliver', { rateLimit: { limit: perSecond, per: '1s' } })
    async deliver(number: number): Promise<void> {
      await (await endpoint(`/hooks/${number}`, { method: 'POST' })).text();
    }

    /** Gives the time that it waited in the queue. */
    @Tool('other')
    async other(submittedAt: number): Promise<number> {
      return Date.now() - submittedAt;
    }
  }

  const [store, jobs] = [await storeAt(storeUrl), await jobsAt(storeUrl, { worker })];
  @Module({
    imports: [ResilienceModule.forRoot({ store, jobs }), ToolsModule.register()],
    providers: [Client],
  })
  class AppModule {}
  return NestFactory.createApplicationContext(AppModule, { logger: false });
}
