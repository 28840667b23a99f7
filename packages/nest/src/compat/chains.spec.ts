// Each test fails when the way in which a framework runs a handler has changed.
import { expect, it, jest } from '@jest/globals';
import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get } from '@nestjs/common';
import { afterTest, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { currentScope } from '../../../core/src/context/scope.js';
import { currentRequestId, RateLimit, ResilienceInterceptor } from '../../../module/src/index.js';

it.each(ADAPTERS)('on %s, only a route that needs our interceptor gets it', async (adapter) => {
  @Controller()
  class Routes {
    @Get('plain') plain() {
      return currentRequestId();
    }
    @Get('limited') @RateLimit({ by: 'user', limit: 9, per: '1s' }) limited() {
      return currentRequestId();
    }
  }
  const intercept = jest.spyOn(ResilienceInterceptor.prototype, 'intercept');
  afterTest(() => intercept.mockRestore());
  const { get } = await startApp(adapter, { controllers: [Routes] });
  for (const path of ['/plain', '/limited'])
    expect((await get(path, { headers: { 'x-request-id': 'r-1' } })).text).toBe('r-1');
  expect(intercept.mock.calls.map(([context]) => context.getHandler().name)).toEqual(['limited']);
});

describeWithRedis('@Processor', () => {
  it('each job has a context of its own', async () => {
    const [{ port }, contexts] = [await startRedis(), []];
    @Processor('mail')
    class Mail extends WorkerHost {
      async process() {
        contexts.push(currentScope()?.context);
      }
    }
    const connection = { host: '127.0.0.1', port };
    const { app } = await startContext({
      imports: [BullModule.registerQueue({ name: 'mail', connection })],
      providers: [Mail],
    });
    await app.get(getQueueToken('mail')).addBulk([{ name: 'a' }, { name: 'b' }]);
    await until(() => contexts.length === 2);
    expect(new Set([...contexts, undefined]).size).toBe(3);
  });
});
