import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Param, Post } from '@nestjs/common';
import {
  ClientProxy,
  ClientProxyFactory,
  Ctx,
  EventPattern,
  Payload,
  GrpcMethod,
  MessagePattern,
  Transport,
} from '@nestjs/microservices';
import {
  BusinessException,
  CircuitBreaker,
  currentRequestId,
  Fallback,
  outgoingHeaders,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import {
  describeWithKafka,
  describeWithRabbitmq,
  startKafka,
  startRabbitmq,
} from '../../../../libs/test-kit/src/brokers.js';
import { kafkaSource, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, sleep, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import {
  ADAPTERS,
  startApp,
  startContext,
  startMicroservice,
} from '../../../../libs/test-kit/src/nest-app.js';

const resilience = { propagate: { to: ['127.0.0.1'], accept: true } };
const hasPacketMetadata = 'setOnDispatchHook' in ClientProxy.prototype;

function clientOf(provide, transport) {
  const useValue = ClientProxyFactory.create(transport);
  afterTest(() => useValue.close());
  return { provide, useValue };
}

async function grpcTransport() {
  const options = {
    url: `127.0.0.1:${await freePort()}`,
    package: 'test',
    protoPath: 'packages/nest/src/transports/orders.proto',
  };
  return {
    transport: Transport.GRPC,
    options: { ...options, channelOptions: { 'grpc.enable_http_proxy': 0 } },
  };
}

/** An app whose one route runs the function, which is given `guarded`, a way to call a guarded method. */
async function serving(adapter, handle, options = resilience) {
  @Injectable()
  class Client {
    @Fallback({ value: 'fallback' })
    @CircuitBreaker({ name: 'api', consecutiveFailures: 1 })
    @Timeout('5s')
    async run(work) {
      return work();
    }
  }
  @Controller()
  class Routes {
    constructor(@Inject(Client) private readonly client) {}
    @Post() run() {
      return handle((work) => this.client.run(work));
    }
  }
  const app = await startApp(adapter, { controllers: [Routes], providers: [Client], resilience: options });
  return {
    ...app,
    call: (headers) => app.get('/', { method: 'POST', headers: { 'x-request-id': 'r-1', ...headers } }),
  };
}

describe.each(ADAPTERS)('over HTTP on %s', (adapter) => {
  const send = createFetch();
  const sent = ({ requests }) =>
    requests.map(({ headers }) => [headers['x-request-id'], Number(headers['x-timeout-ms']) || undefined]);

  it('sends the id always, and the time that is left until the request has written', async () => {
    const api = await startServer();
    const { call } = await serving(adapter, async (guarded) => {
      await guarded(() => send(api.url));
      await guarded(() => fetch(api.url, { headers: outgoingHeaders() }));
      await guarded(() => send(api.url, { method: 'POST' }));
      await guarded(() => send(api.url));
    });
    await call({ 'x-timeout-ms': '4000' });
    expect(sent(api).map(([id, leftMs]) => [id, leftMs && leftMs <= 4_000])).toEqual([
      ['r-1', true],
      ['r-1', true],
      ['r-1', true],
      ['r-1', undefined],
    ]);
  });

  it('sends nothing to a host outside `to`, also after a redirect', async () => {
    const [own, other] = [await startServer(), await startServer()];
    own.always({ status: 307, headers: { location: other.url } });
    const both = () => Promise.all([send(own.url), send(other.url)]).then(() => 'done');
    const { call } = await serving(adapter, (guarded) => guarded(both), {
      propagate: { to: ` ${own.url.toUpperCase()}/, *.internal` },
    });
    await call();
    expect([sent(own), sent(other)]).toEqual([
      [['r-1', expect.any(Number)]],
      [
        [undefined, undefined],
        [undefined, undefined],
      ],
    ]);
  });

  it("stops before its first write at the caller's deadline, with no fallback and no mark against the circuit", async () => {
    const [slow, payments] = [await startServer(), await startServer()];
    slow.always({ delayMs: 3_000 });
    const { call, app } = await serving(adapter, async (guarded) => {
      await guarded(() => send(slow.url));
      await guarded(() => send(payments.url, { method: 'POST' }));
    });
    const { status } = await call({ 'x-timeout-ms': '1200' });
    expect([status, payments.calls, app.get(ResilienceService).breaker('api').state]).toEqual([
      504,
      0,
      'closed',
    ]);
  });

  it.each([
    [
      'has written',
      (guarded, write) =>
        write()
          .then(() => guarded(() => sleep(700)))
          .then(() => guarded(write)),
      2,
    ],
    ['has been answered', (guarded, write) => void guarded(() => sleep(700).then(write)), 1],
  ])('goes on past the deadline once it %s', async (_title, handle, writes) => {
    const api = await startServer();
    const write = async () => (await send(api.url, { method: 'POST' })).text();
    const { call } = await serving(adapter, (guarded) => handle(guarded, write));
    expect((await call({ 'x-timeout-ms': '500' })).status).toBe(201);
    await until(() => api.calls === writes);
  });

  it('ignores a deadline that is malformed, absurd or not accepted', async () => {
    const handle = (guarded) => guarded(() => sleep(30).then(() => 'done'));
    const [accepting, deaf] = [
      await serving(adapter, handle),
      await serving(adapter, handle, { propagate: { to: 'orders' } }),
    ];
    const offers = ['0', '-5', '1e0', '1, 1', 'soon', '', '9'.repeat(30)].map((value) =>
      accepting.call({ 'x-timeout-ms': value }),
    );
    const answers = await Promise.all([...offers, deaf.call({ 'x-timeout-ms': '1' })]);
    expect(new Set(answers.map(({ text }) => text))).toEqual(new Set(['done']));
  });
});

it('names a host pattern that it cannot read', async () => {
  await expect(startContext({ resilience: { propagate: { to: ['orders.*'] } } })).rejects.toThrow(
    /propagate.to.*use hosts such as/,
  );
});

it('keeps the status, code and details of a business error through gRPC', async () => {
  @Controller()
  class Orders {
    @GrpcMethod('Orders', 'Fail') fail({ name }) {
      throw new BusinessException('NOT_TODAY', 'Später', { status: Number(name), details: { left: 'ü' } });
    }
  }
  @Controller()
  class Gateway {
    constructor(@Inject('orders') private readonly orders) {}
    @Get(':status') ask(@Param('status') name) {
      return this.orders.getService('Orders').fail({ name });
    }
  }
  const grpc = await grpcTransport();
  await startMicroservice(grpc, { controllers: [Orders] });
  const { get } = await startApp('express', {
    controllers: [Gateway],
    providers: [clientOf('orders', grpc)],
  });
  for (const status of [404, 402, 409, 422])
    expect(await get(`/${status}`)).toMatchObject({
      status,
      body: { error: { code: 'NOT_TODAY', message: 'Später', details: { left: 'ü' } } },
    });
});

/** HTTP, then gRPC, then the given transport. Each service retries, and the last one reads a dependency and then charges. */
async function threeServices(last, timeout) {
  const [dependency, payments, grpc] = [await startServer(), await startServer(), await grpcTransport()];
  const retry = Retry({ idempotent: true, delay: 1 });
  @Controller()
  class Payments {
    @MessagePattern('pay') @retry async pay() {
      await createFetch()(dependency.url);
      return (await createFetch()(payments.url, { method: 'POST' })).text();
    }
  }
  @Controller()
  class Orders {
    constructor(@Inject('payments') private readonly client) {}
    @GrpcMethod('Orders', 'Fail') @retry async order() {
      return { name: await lastValueFrom(this.client.send('pay', {})) };
    }
  }
  @Controller()
  class Gateway {
    constructor(@Inject('orders') private readonly orders) {}
    @Post() @retry @Timeout({ total: timeout }) async order() {
      return lastValueFrom(this.orders.getService('Orders').fail({}));
    }
  }
  await startMicroservice(last, { controllers: [Payments], resilience });
  const toPayments = clientOf('payments', { ...last, options: { ...last.options, noAck: true } });
  await toPayments.useValue.connect();
  await startMicroservice(grpc, { controllers: [Orders], providers: [toPayments], resilience });
  const first = await startApp('express', {
    controllers: [Gateway],
    providers: [clientOf('orders', grpc)],
    resilience,
  });
  // Nest has one logger for the process, which is that of the app that started last.
  return { dependency, payments, post: () => first.post('/'), logged: first.logs.errors };
}

function itCarriesThroughThreeServices(lastTransport) {
  it('has one request id in all three logs, and makes 3 calls in an outage', async () => {
    const { dependency, post, logged } = await threeServices(await lastTransport(), '20s');
    dependency.always(503);
    const id = (await post()).body.error.request_id;
    const entries = logged.map(([entry]) => [entry.request_id, entry.msg.replace(/ failed.*/, '')]);
    expect(entries).toEqual([
      [id, 'Message pay'],
      [id, 'Message /test.Orders/Fail'],
      [id, 'POST /'],
    ]);
    expect(dependency.calls).toBe(3);
  });

  it("stops the last service at the first one's deadline", async () => {
    const { dependency, payments, post, logged } = await threeServices(await lastTransport(), '2s');
    dependency.always({ delayMs: 3_000 });
    expect((await post()).status).toBe(504);
    await sleep(1_500);
    expect([dependency.calls, payments.calls]).toEqual([1, 0]);
    expect(logged.map(([entry]) => entry.error?.message)).toContainEqual(
      expect.stringMatching(/^Payments.pay was stopped/),
    );
  });
}

function itSendsTheIdWithAnEvent(open) {
  it('sends the id with an event, and no deadline, and nothing to a broker outside `to`', async () => {
    const [line, seen] = [await open(), []];
    @Controller()
    class Events {
      @EventPattern(line.name) on(@Payload() data, @Ctx() context) {
        const message = context.getMessage();
        seen.push([
          data.to,
          currentRequestId() === 'r-1',
          (message.headers ?? message.properties.headers)?.['x-timeout-ms'],
        ]);
      }
    }
    await startMicroservice(line.transport({ noAck: true }), { controllers: [Events] });
    for (const to of ['127.0.0.1', 'elsewhere']) {
      @Controller()
      class Routes {
        constructor(@Inject('events') private readonly events) {}
        @Post() @Timeout('20s') async emit() {
          await lastValueFrom(this.events.emit(line.name, { to }), { defaultValue: undefined });
        }
      }
      const providers = [
        clientOf(
          'events',
          line.transport({ noAck: true, producerOnlyMode: true, producer: { allowAutoTopicCreation: true } }),
        ),
      ];
      const { get } = await startApp('express', {
        controllers: [Routes],
        providers,
        resilience: { propagate: { to } },
      });
      await get('/', { method: 'POST', headers: { 'x-request-id': 'r-1' } });
      await until(() => seen.some(([each]) => each === to));
    }
    expect(seen).toEqual([
      ['127.0.0.1', true, undefined],
      ['elsewhere', false, undefined],
    ]);
  });
}

// Before Nest 12, TCP has no headers.
if (hasPacketMetadata)
  describe('over TCP', () => {
    itCarriesThroughThreeServices(async () => ({
      transport: Transport.TCP,
      options: { host: '127.0.0.1', port: await freePort() },
    }));
  });

describeWithRabbitmq('over RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());
  itCarriesThroughThreeServices(async () => (await rabbitmqSource(broker.url)).transport({ noAck: true }));
  itSendsTheIdWithAnEvent(() => rabbitmqSource(broker.url));
});

describeWithKafka('over Kafka', () => {
  let broker;
  beforeAll(async () => void (broker = await startKafka()));
  afterAll(() => broker.stop());
  itSendsTheIdWithAnEvent(() => kafkaSource(broker.port));
});
