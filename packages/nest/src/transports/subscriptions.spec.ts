import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { GraphQLModule, Query, Resolver, Subscription } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { createClient } from 'graphql-ws';
import mercurius from 'mercurius';
import WebSocket from 'ws';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { RateLimit } from '../../../module/src/index.js';

const leak = () => {
  throw new Error('host db-seven is down');
};

@Resolver()
class Feed {
  @Query(() => String) @RateLimit({ limit: 1, per: '1m', by: 'ip' }) limited() {
    return 'ok';
  }
  @Query(() => String) missing() {
    throw new mercurius.ErrorWithProps('No such order', { code: 'NO_ORDER' }, 404);
  }
  @Subscription(() => String) async *broken() {
    yield { broken: 'first' };
    leak();
  }
  @Subscription(() => String, { resolve: leak }) async *unresolved() {
    yield {};
  }
}

/** All that the client is told of one operation over a WebSocket. */
function operate(url, query, options = {}) {
  class Socket extends WebSocket {
    constructor(address, protocol) {
      super(address, protocol, options);
    }
  }
  const client = createClient({
    url: `${url.replace('http', 'ws')}/graphql`,
    webSocketImpl: Socket,
    retryAttempts: 0,
  });
  const told = [];
  return new Promise((resolve) => {
    const end = (error) => resolve(JSON.stringify([...told, error?.reason ?? error]));
    client.subscribe({ query }, { next: (result) => told.push(result), error: end, complete: end });
  }).finally(() => client.dispose());
}

describe.each(ADAPTERS)('GraphQL over a WebSocket on %s', (adapter) => {
  const start = (trustProxy) => {
    const graphql = GraphQLModule.forRoot({
      driver: ApolloDriver,
      autoSchemaFile: true,
      subscriptions: { 'graphql-ws': true },
    });
    return startApp(adapter, { imports: [graphql], providers: [Feed], trustProxy });
  };

  it.each(['broken', 'unresolved'])('hides and logs the failure of the subscription %s', async (field) => {
    const { url, logs } = await start();
    const told = await operate(url, `subscription { ${field} }`);
    expect(told).toContain('Internal server error');
    expect(told).not.toContain('db-seven');
    expect(told.includes('first')).toBe(field === 'broken');
    expect(logs.errors.map(([{ msg }]) => msg)).toEqual([
      expect.stringContaining(`GraphQL Subscription.${field} failed with 500`),
    ]);
  });

  it.each([
    [
      'its socket',
      false,
      (address) => ({ localAddress: address, headers: { 'x-forwarded-for': String(Math.random()) } }),
    ],
    ['a trusted proxy', true, (address) => ({ headers: { 'x-forwarded-for': address } })],
  ])('gives an allowance to each address, as told by %s', async (_, trustProxy, from) => {
    const [{ url }, refused] = [await start(trustProxy), []];
    for (const address of ['127.0.0.2', '127.0.0.3', '127.0.0.2'])
      refused.push((await operate(url, '{ limited }', from(address))).includes('RATE_LIMITED'));
    expect(refused).toEqual([false, false, true]);
  });
});

it("leaves Mercurius's ErrorWithProps its message, extensions and status", async () => {
  const answers = [];
  for (const resilience of [false, {}]) {
    const imports = [GraphQLModule.forRoot({ driver: MercuriusDriver, autoSchemaFile: true })];
    const { status, body } = await (
      await startApp('fastify', { imports, providers: [Feed], resilience })
    ).post('/graphql', { query: '{ missing }' });
    answers.push([status, body.errors[0].message, body.errors[0].extensions.code]);
  }
  expect(answers).toEqual([
    [404, 'No such order', 'NO_ORDER'],
    [404, 'No such order', 'NO_ORDER'],
  ]);
});
