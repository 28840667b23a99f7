import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Metadata } from '@grpc/grpc-js';
import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Catch, Controller, Get, Param, UnauthorizedException, UseFilters, UseGuards } from '@nestjs/common';
import {
  Args,
  Field,
  GraphQLModule,
  ObjectType,
  Parent,
  Query,
  ResolveField,
  Resolver,
} from '@nestjs/graphql';
import {
  ClientProxyFactory,
  GrpcMethod,
  MessagePattern,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { SubscribeMessage, WebSocketGateway, WsException } from '@nestjs/websockets';
import { GraphQLError } from 'graphql';
import { firstValueFrom } from 'rxjs';
import { io } from 'socket.io-client';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, refused } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';
import { ApplicationException, currentRequestId, Retry } from '../../../module/src/index.js';

class OwnError extends Error {}

const seen = { id: undefined, runs: 0 };

function fail(name) {
  seen.id = currentRequestId();
  seen.runs += 1;
  throw {
    business: () =>
      new ApplicationException('ORDER_NOT_FOUND', 'No order 7', { status: 404, details: { id: 7 } }),
    bug: () => new TypeError('secret'),
    outage: refused,
    own: () => new OwnError(),
    graphql: () => new GraphQLError('Mine', { extensions: { code: 'MINE' } }),
    rpc: () => new RpcException({ mine: true }),
    rpcText: () => new RpcException('No good'),
    rpcError: () => new RpcException(new Error('secret')),
    ws: () => new WsException({ mine: true }),
  }[name]();
}

const BUSINESS = { code: 'ORDER_NOT_FOUND', details: { id: 7 } };
const denyAll = { canActivate: () => Promise.reject(new UnauthorizedException()) };

@ObjectType()
class Order {
  @Field(() => String) name;
}

@Resolver(() => Order)
class OrderResolver {
  @Query(() => Order) order(@Args('name', { type: () => String }) name) {
    return { name };
  }
  @Query(() => String) broken(@Args('name', { type: () => String }) name) {
    return fail(name);
  }
  @ResolveField(() => String, { nullable: true }) total(@Parent() order) {
    return fail(order.name);
  }
}

describe.each(ADAPTERS)('GraphQL on %s', (adapter) => {
  it('gives queries and field resolvers the code, message and request id, and hides the rest', async () => {
    const graphql = GraphQLModule.forRoot({
      driver: ApolloDriver,
      autoSchemaFile: true,
      includeStacktraceInErrorResponses: true,
    });
    const { post, logs } = await startApp(adapter, { imports: [graphql], providers: [OrderResolver] });
    for (const selection of [
      (name) => `broken(name: "${name}")`,
      (name) => `order(name: "${name}") { total }`,
    ]) {
      for (const [name, message, extensions] of [
        ['business', 'No order 7', { ...BUSINESS, status: 404 }],
        ['bug', 'Internal server error', { code: 'INTERNAL_ERROR', status: 500 }],
        ['graphql', 'Mine', { code: 'MINE' }],
      ]) {
        const { body, text, headers } = await post('/graphql', { query: `{ ${selection(name)} }` });
        expect(body.errors).toMatchObject([
          { message, extensions: { ...extensions, request_id: headers.get('x-request-id') } },
        ]);
        expect(text).not.toMatch(/secret|\.ts/);
        expect(seen.id).toBe(headers.get('x-request-id'));
      }
    }
    expect(logs.errors.map(([{ msg }]) => msg.split(' failed')[0])).toEqual([
      'GraphQL Query.broken',
      'GraphQL Order.total',
    ]);
  });
});

@Controller()
class OrderMessages {
  @MessagePattern('fail') @Retry({ delay: 1 }) async fail(name) {
    fail(name);
  }
  @MessagePattern('guarded') @UseGuards(denyAll) guarded() {}
}

describe('a TCP microservice', () => {
  async function start() {
    const options = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
    const { logs } = await startMicroservice(options, { controllers: [OrderMessages] });
    const client = ClientProxyFactory.create(options);
    afterTest(() => client.close());
    return { logs, send: (pattern, name) => firstValueFrom(client.send(pattern, name)) };
  }

  it.each([
    ['business', { ...BUSINESS, statusCode: 404, message: 'No order 7' }, 0],
    ['bug', { code: 'INTERNAL_ERROR', statusCode: 500, message: 'Internal server error' }, 1],
    ['rpcText', { code: 'BAD_REQUEST', statusCode: 400, message: 'No good' }, 0],
    ['rpcError', { code: 'INTERNAL_ERROR', statusCode: 500, message: 'Internal server error' }, 1],
  ])('answers a %s failure with the envelope', async (name, expected, logged) => {
    const { send, logs } = await start();
    const error = await failureOf(send('fail', name));
    expect(error).toEqual({
      status: 'error',
      ...expected,
      request_id: seen.id,
      timestamp: expect.any(String),
    });
    expect(logs.errors.map(([entry]) => entry.request_id)).toEqual(Array(logged).fill(seen.id));
  });

  it("answers a guard's refusal, and leaves the app's own payload alone", async () => {
    const { send } = await start();
    expect(await failureOf(send('guarded', ''))).toMatchObject({
      code: 'UNAUTHORIZED',
      request_id: expect.stringMatching(/^.{36}$/),
    });
    expect(await failureOf(send('fail', 'rpc'))).toEqual({ mine: true });
  });

  it.each(ADAPTERS)(
    'keeps its status through an HTTP gateway on %s, whose retries do not multiply its own',
    async (adapter) => {
      const { send } = await start();
      @Controller()
      class Gateway {
        @Get(':name') @Retry({ delay: 1 }) async forward(@Param('name') name) {
          return send('fail', name);
        }
      }
      const { get, logs } = await startApp(adapter, { controllers: [Gateway] });
      const { status, body, headers } = await get('/business');
      expect([status, body.error]).toMatchObject([
        404,
        { ...BUSINESS, message: 'No order 7', request_id: headers.get('x-request-id') },
      ]);

      seen.runs = 0;
      expect([(await get('/outage')).status, seen.runs]).toEqual([503, 3]);
      expect(logs.errors.at(-1)[0].error.request_id).toBe(seen.id);
    },
  );
});

it("answers a gRPC client with gRPC's status, and keeps its request id", async () => {
  @Controller()
  class Orders {
    @GrpcMethod('Orders', 'Fail') fail({ name }) {
      fail(name);
    }
  }
  const protoPath = fileURLToPath(new URL('orders.proto', import.meta.url));
  const url = `127.0.0.1:${await freePort()}`;
  const options = {
    transport: Transport.GRPC,
    options: { url, package: 'test', protoPath, channelOptions: { 'grpc.enable_http_proxy': 0 } },
  };
  await startMicroservice(options, { controllers: [Orders] });
  const client = ClientProxyFactory.create(options);
  afterTest(() => client.close());

  const metadata = new Metadata();
  metadata.set('x-request-id', 'grpc-1');
  for (const [name, code, details, ours] of [
    ['business', 5, 'No order 7', 'ORDER_NOT_FOUND'],
    ['bug', 13, 'Internal server error', 'INTERNAL_ERROR'],
  ]) {
    const error = await failureOf(firstValueFrom(client.getService('Orders').fail({ name }, metadata)));
    expect([error.code, error.details, error.metadata.getMap()]).toMatchObject([
      code,
      details,
      { 'x-request-id': 'grpc-1', 'x-error-code': ours },
    ]);
  }
});

describe.each(ADAPTERS)('a socket.io gateway on %s', (adapter) => {
  @Catch(OwnError)
  class OwnFilter {
    catch(_error, host) {
      host.switchToWs().getClient().emit('exception', 'own filter');
    }
  }

  @WebSocketGateway()
  @UseFilters(new OwnFilter())
  class Chat {
    @SubscribeMessage('fail') fail(_client, name) {
      fail(name);
    }
    @SubscribeMessage('guarded') @UseGuards(denyAll) guarded() {}
  }

  it("emits the envelope with an id per event, below the gateway's own filter", async () => {
    const { url, logs } = await startApp(adapter, { providers: [Chat] });
    const socket = io(url, { transports: ['websocket'], reconnection: false });
    afterTest(() => socket.close());
    const exceptionFor = async (...message) => (await once(socket.emit(...message), 'exception'))[0];

    const business = await exceptionFor('fail', 'business');
    expect(business).toMatchObject({
      status: 'error',
      ...BUSINESS,
      message: 'No order 7',
      request_id: seen.id,
    });
    const bug = await exceptionFor('fail', 'bug');
    expect(bug).toMatchObject({
      code: 'INTERNAL_ERROR',
      message: 'Internal server error',
      request_id: seen.id,
    });
    expect(bug.request_id).not.toBe(business.request_id);
    expect(logs.errors).toMatchObject([[{ request_id: bug.request_id }, undefined, 'Breakwater']]);

    expect(await exceptionFor('guarded')).toMatchObject({ code: 'UNAUTHORIZED' });
    expect(await exceptionFor('fail', 'own')).toBe('own filter');
    expect(await exceptionFor('fail', 'ws')).toEqual({ mine: true });
  });
});
