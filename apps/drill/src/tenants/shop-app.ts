import { AsyncLocalStorage } from 'node:async_hooks';
import { type INestApplicationContext, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { type Plan, Tool, ToolsModule } from 'nestjs-breakwater/tools';
import { jobsAt } from '../setting/connections.js';

export const WEBHOOKS_AT_ONCE = 2;

const tenants = new AsyncLocalStorage<string>();

export const runAs = <Result>(tenant: string, work: () => Result): Result => tenants.run(tenant, work);

const checkout = (): Plan => ({
  steps: {
    reserve: { tool: 'post', input: '/reserve' },
    charge: { tool: 'post', input: '/charge', needs: ['reserve'] },
    confirm: { tool: 'post', input: '/confirm', needs: ['charge'] },
  },
});

/** A shop for many tenants, with the default of ten workers. Each tool posts to the path that is its input. */
export async function startShopApp(
  storeUrl: string,
  dependencyUrl: string,
): Promise<INestApplicationContext> {
  const dependency = createFetch({ baseUrl: dependencyUrl });
  const post = async (path: string): Promise<void> => {
    await (await dependency(path, { method: 'POST' })).text();
  };

  @Injectable()
  class Shop {
    @Tool('post')
    post(path: string): Promise<void> {
      return post(path);
    }

    @Tool('deliver', {
      idempotent: true,
      queue: { key: (path: string) => path, concurrency: WEBHOOKS_AT_ONCE },
    })
    deliver(path: string): Promise<void> {
      return post(path);
    }

    @Tool('export', { idempotent: true, queue: { priority: 'background' } })
    export(path: string): Promise<void> {
      return post(path);
    }
  }

  const jobs = await jobsAt(storeUrl, { drainFor: 0 });
  const tenant = { current: () => tenants.getStore(), runAs };
  @Module({
    imports: [ResilienceModule.forRoot({ jobs, tenant }), ToolsModule.register({ plans: { checkout } })],
    providers: [Shop],
  })
  class AppModule {}
  return NestFactory.createApplicationContext(AppModule, { logger: false });
}
