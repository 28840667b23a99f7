// Each test fails when the way in which a framework runs a handler has changed.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it, jest } from '@jest/globals';
import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import { Controller, Get, Global, Inject, Module, Req } from '@nestjs/common';
import { ModulesContainer, NestFactory } from '@nestjs/core';
import { Interval, ScheduleModule } from '@nestjs/schedule';
import { afterTest, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { currentScope } from '../../../core/src/context/scope.js';
import { currentRequestId, RateLimit, ResilienceInterceptor } from '../../../module/src/index.js';
import { knownExchangeOf } from '../request/http-exchange.js';
import { closeFirst } from './first-to-close.js';
import { isChainPatched } from './interceptor-chain.js';
import { serializeAsAdapter } from './late-answer.js';

it.each(ADAPTERS)(
  'interceptor-chain: on %s, only a route that needs our interceptor gets it',
  async (adapter) => {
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
    expect(isChainPatched()).toBe(true);
  },
);

describeWithRedis('background-runs: @Processor', () => {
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

it('background-runs: each run of an @Interval has a context of its own', async () => {
  const contexts = [];
  class Ticker {
    @Interval(5) tick() {
      contexts.push(currentScope()?.context);
    }
  }
  await startContext({ imports: [ScheduleModule.forRoot()], providers: [Ticker] });
  await until(() => contexts.length >= 2);
  expect(new Set([...contexts.slice(0, 2), undefined]).size).toBe(3);
});

it('first-to-close: the module starts after all others, and is destroyed before them', async () => {
  const calls = [];
  class Recorded {
    onApplicationBootstrap() {
      calls.push(`start ${this.constructor.name}`);
    }
    onModuleDestroy() {
      calls.push(`close ${this.constructor.name}`);
    }
  }
  @Module({})
  class Worker extends Recorded {
    constructor(@Inject(ModulesContainer) modules) {
      super();
      closeFirst(modules, Worker);
    }
  }
  @Global()
  @Module({ imports: [Worker] })
  class Library extends Recorded {}
  @Module({ imports: [Library] })
  class Root extends Recorded {}

  const app = await NestFactory.createApplicationContext(Root, { logger: false });
  await app.close();
  expect(calls.join(', ')).toBe(
    'start Library, start Root, start Worker, close Worker, close Root, close Library',
  );
});

describe('late-answer', () => {
  /** What the adapter sent, and what we would have kept. */
  async function serialized(adapter, setUp) {
    const order = { id: 7, secret: 'hidden' };
    let kept;
    @Controller()
    class Orders {
      @Get() read(@Req() request) {
        kept = serializeAsAdapter(knownExchangeOf(request), 200, order);
        return order;
      }
    }
    const { get } = await startApp(adapter, {
      controllers: [Orders],
      setUp: (app) => void setUp(app.getHttpAdapter().getInstance()),
    });
    return [(await get('/')).text, kept];
  }

  it("follows Express's replacer and Fastify's response schema", async () => {
    const schema = { response: { 200: { type: 'object', properties: { id: { type: 'number' } } } } };
    expect([
      ...(await serialized('express', (express) => express.set('json replacer', ['id']))),
      ...(await serialized('fastify', (fastify) =>
        fastify.addHook('onRoute', (route) => void (route.schema = schema)),
      )),
    ]).toEqual(Array(4).fill('{"id":7}'));
  });

  it("gives nothing where the app's own code changes the body", async () => {
    const replaceJson = (_request, response, next) => {
      const json = response.json.bind(response);
      response.json = ({ id }) => json({ id });
      next();
    };
    const dropSecret = async (_request, _reply, { id }) => ({ id });
    expect([
      await serialized('express', (express) => express.use(replaceJson)),
      await serialized('fastify', (fastify) => fastify.addHook('preSerialization', dropSecret)),
    ]).toEqual(Array(2).fill(['{"id":7}', undefined]));
  });
});

it('each file here has a test that bears its name', () => {
  const folder = 'packages/nest/src/compat';
  const files = readdirSync(folder);
  const specs = files.filter((file) => file.endsWith('.spec.ts'));
  const tests = specs.map((file) => readFileSync(`${folder}/${file}`, 'utf8')).join('');
  const names = files.filter((file) => !specs.includes(file)).map((file) => file.replace('.ts', ''));
  expect(names.filter((name) => !new RegExp(`\\(\\s*['"]${name}[:' ]`).test(tests))).toEqual([]);
});
