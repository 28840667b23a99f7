// Each test fails when a private part of a framework, on which one file here leans, has changed.
import { describe, expect, it, jest } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import {
  Catch,
  Controller,
  Get,
  HttpException,
  Inject,
  Injectable,
  Post,
  Res,
  Scope,
  Sse,
  StreamableFile,
  UseFilters,
} from '@nestjs/common';
import { APP_FILTER, ModulesContainer } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { WebSocketGateway } from '@nestjs/websockets';
import { afterTest } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { GlobalExceptionFilter } from '../../../module/src/index.js';
import { addressOfUpgrade } from './client-address.js';
import { beforeOtherFilters, nestResponseTo } from './exceptions-handler.js';
import { isMounted } from './express-app.js';
import { catchRouterFaults } from './fastify-router.js';
import { enhanceGateways } from './gateways.js';
import { GlobalEnhancers } from './global-enhancers.js';
import { filterFieldResolvers } from './graphql-options.js';
import { classOf, providersOf, registrationsIn } from './providers.js';
import {
  answersByItself,
  isEntryPoint,
  isReadRoute,
  isRoute,
  sendsEvents,
  usesFilters,
} from './route-metadata.js';
import { onUnhandledFile } from './streamable-file.js';

@Catch()
class CatchAll {
  catch() {}
}
@Catch(RangeError)
class CatchSome {
  catch() {}
}

const modulesOf = async (metadata) =>
  (await Test.createTestingModule(metadata).compile()).get(ModulesContainer);

it('providers: tells a singleton, a transient, a request-scoped class, a factory and a filter apart', async () => {
  class Single {}
  @Injectable({ scope: Scope.TRANSIENT })
  class Transient {}
  @Injectable({ scope: Scope.REQUEST })
  class Scoped {}
  @Controller()
  @UseFilters(CatchAll)
  class Bubbled {
    constructor(@Inject(Scoped) readonly scoped) {}
  }
  const modules = await modulesOf({
    providers: [Single, Transient, Scoped, { provide: 'made', useFactory: () => 7 }],
    controllers: [Bubbled],
  });
  const of = (type) => registrationsIn(modules).find((each) => classOf(each) === type);
  expect(of(Single).instance).toBeInstanceOf(Single);
  expect(
    [Single, Transient, Scoped, Bubbled].map((type) => [
      of(type).isTransient,
      of(type).isDependencyTreeStatic(),
    ]),
  ).toEqual([
    [false, true],
    [true, true],
    [false, false],
    [false, false],
  ]);
  expect(providersOf(modules, 'made').map((each) => [each.instance, classOf(each)])).toEqual([
    [7, undefined],
  ]);
  expect(of(CatchAll).subtype).toBe('filter');
});

it("global-enhancers: puts ours before the app's own, and finds the catch-all filter", async () => {
  const useClass = [CatchAll, CatchSome].map((type) => ({ provide: APP_FILTER, useClass: type }));
  const enhancers = (await startContext({ providers: useClass })).app.get(GlobalEnhancers);
  expect(enhancers.filters.map(({ constructor }) => constructor)).toEqual([
    GlobalExceptionFilter,
    CatchAll,
    CatchSome,
  ]);
  expect(enhancers.catchAllFilter).toBeInstanceOf(CatchAll);
});

it('route-metadata: reads what the decorators left', () => {
  class Routes {
    @Get() read() {}
    @Post() @UseFilters(CatchAll) send(@Res() _response) {}
    @Post() pass(@Res({ passthrough: true }) _response) {}
    @Sse() events() {}
    @Query(() => String) query() {}
    plain() {}
  }
  const host = Routes.prototype;
  const keys = ['read', 'send', 'pass', 'events', 'query', 'plain'];
  const methods = (test) => keys.filter((key) => test({ host, key })).join();
  const handlers = (test) => keys.filter((key) => test(host[key])).join();
  expect([isRoute, isReadRoute, answersByItself].map(methods)).toEqual([
    'read,send,pass,events',
    'read,events',
    'send',
  ]);
  expect([isEntryPoint, sendsEvents, usesFilters].map(handlers)).toEqual([
    'read,send,pass,events,query',
    'events',
    'send',
  ]);
});

it('gateways: finds a gateway, and adds to the list that @UseFilters writes', async () => {
  @WebSocketGateway()
  class Chat {}
  const remove = enhanceGateways(await modulesOf({ providers: [Chat] }), 'filter', new CatchAll());
  expect(usesFilters(Chat)).toBe(true);
  expect(Reflect.getMetadata('__exceptionFilters__', Chat)).toEqual([expect.any(CatchAll)]);
  remove();
  expect(Reflect.getMetadata('__exceptionFilters__', Chat)).toEqual([]);
});

it('graphql-options: reaches the options that the GraphQL module reads', async () => {
  @Resolver()
  class Root {}
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, fieldResolverEnhancers: ['guards'] })];
  const app = await Test.createTestingModule({ imports, providers: [Root] }).compile();
  filterFieldResolvers(app.get(ModulesContainer));
  expect(app.get(GraphQLModule).options.fieldResolverEnhancers).toEqual(['guards', 'filters']);
});

it('express-app: knows an app that is mounted in another', () => {
  const [outer, inner] = [new ExpressAdapter().getInstance(), new ExpressAdapter().getInstance()];
  outer.use('/api', inner);
  expect([isMounted(outer), isMounted(inner)]).toEqual([false, true]);
});

it("fastify-router: sees the URLs that Fastify's router would answer by itself", async () => {
  const fastify = new FastifyAdapter().getInstance();
  fastify.get('/items/:id', () => 'item');
  catchRouterFaults(fastify, (fault, _request, response) => response.end(`fault ${fault.getStatus()}`));
  const url = await fastify.listen({ port: 0, host: '127.0.0.1' });
  afterTest(() => fastify.close());
  const answers = ['%zz', 'x'.repeat(200), 'a%20b'].map(async (id) =>
    (await fetch(`${url}/items/${id}`)).text(),
  );
  expect(await Promise.all(answers)).toEqual(['fault 400', 'fault 414', 'item']);
});

describe.each(ADAPTERS)('streamable-file on %s', (adapter) => {
  it('is told of a file with the stock handler, and of no other', async () => {
    @Controller()
    class Files {
      @Get('stock') stock() {
        return new StreamableFile(Buffer.from('a'));
      }
      @Get('own') own() {
        return this.stock().setErrorHandler(() => undefined);
      }
    }
    const listener = jest.fn();
    const setUp = (app) => onUnhandledFile(app.getHttpAdapter(), listener);
    const { get } = await startApp(adapter, { resilience: false, controllers: [Files], setUp });
    await Promise.all([get('/stock'), get('/own')]);
    expect(listener.mock.calls.map(([, request]) => request.url)).toEqual(['/stock']);
  });
});

describe.each(ADAPTERS)('on %s', (adapter) => {
  it('exceptions-handler: rewrites what no filter of ours would get, and knows what Nest would answer', async () => {
    @Controller()
    class Routes {
      @Get('bare') bare() {
        throw new RangeError('x');
      }
      @Get('ours') @UseFilters(new GlobalExceptionFilter()) ours() {
        this.bare();
      }
    }
    const teapot = new HttpException('Teapot', 418);
    const setUp = (app) =>
      beforeOtherFilters(app.getHttpAdapter(), { ownFilter: GlobalExceptionFilter, rewrite: () => teapot });
    const { get } = await startApp(adapter, { resilience: false, controllers: [Routes], setUp });
    const { status, body } = await get('/bare');
    expect([{ status, body }, status, (await get('/ours')).status]).toEqual([
      nestResponseTo(teapot),
      418,
      500,
    ]);
  });

  it('client-address: obeys trust-proxy for a request that the framework never saw', async () => {
    const upgrade = { headers: { 'x-forwarded-for': '127.0.0.9' }, socket: { remoteAddress: '127.0.0.1' } };
    const addresses = [];
    for (const trustProxy of [false, true]) {
      const { app } = await startApp(adapter, { trustProxy });
      addresses.push(addressOfUpgrade(app.getHttpAdapter().getInstance(), upgrade));
    }
    expect(addresses).toEqual(['127.0.0.1', '127.0.0.9']);
  });
});
