import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Controller, NotFoundException } from '@nestjs/common';
import {
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  ServerRMQ,
} from '@nestjs/microservices';
import { Consumer, ResilienceService } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { lastValueFrom } from 'rxjs';
import { describeWithRabbitmq, startRabbitmq } from '../../../../libs/test-kit/src/brokers.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { consuming, controllerFor, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import {
  afterTest,
  gate,
  refused,
  sleep,
  startServer,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';
import { Publisher } from './publisher.js';

const QUORUM = { durable: true, arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 3 } };
const QUICK = { retry: { delay: 100, maxDelay: 200 } };
const range = (count) => Array.from({ length: count }, (_, id) => id);
const sorted = (ids) => ids.toSorted((a, b) => a - b);
const consumersOf = ({ service }) => service.get(ResilienceService).snapshot().consumers;
const ready = async ({ channel }, queue) => (await channel.checkQueue(queue)).messageCount;

/** Sends events as Nest's client does, with no message id. */
function emit({ channel, name }, pattern, payloads) {
  for (const data of payloads) channel.sendToQueue(name, Buffer.from(JSON.stringify({ pattern, data })));
  return channel.waitForConfirms();
}

/** Starts a consumer, and gathers the codes that `onError` is told. */
async function start(source, controllers, options = {}) {
  const told = [];
  const resilience = { errors: { onError: ({ code }) => told.push(code) } };
  const transport = source.transport({ socketOptions: { reconnectTimeInSeconds: 0.05 }, ...options });
  return { told, ...(await startMicroservice(transport, { controllers, resilience })) };
}

describeWithRabbitmq('on RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());
  const open = (queueOptions) => rabbitmqSource(broker.url, queueOptions);
  const throughProxy = async () => {
    const proxy = await CuttingProxy.start(broker.port);
    afterTest(() => proxy.stop());
    return { proxy, urls: [`amqp://127.0.0.1:${proxy.port}`] };
  };
  const fill = (source, count) => Promise.all(Array.from({ length: count }, (_, id) => source.send({ id })));

  describe('beside a @Consumer', () => {
    const idle = () => controllerFor('idle', [[Consumer()], () => undefined]);

    it('answers more requests than the prefetch, whoever acknowledges them', async () => {
      let channel;
      @Controller()
      class Requests {
        @MessagePattern('ask') ask(@Payload() id, @Ctx() context) {
          channel = context.getChannelRef();
          const ack = () => channel.ack(context.getMessage());
          if (id % 4 === 1) ack();
          if (id % 4 === 2) setTimeout(ack, 5);
          if (id % 4 === 3) throw new NotFoundException();
          return id;
        }
      }
      const source = await open();
      const app = await start(source, [idle(), Requests], { prefetchCount: 5 });
      const client = ClientProxyFactory.create(source.transport({ noAck: true }));
      afterTest(() => client.close());
      const answers = range(50).map((id) => lastValueFrom(client.send('ask', id)).catch(() => 'refused'));
      expect(await Promise.all(answers)).toEqual(range(50).map((id) => (id % 4 === 3 ? 'refused' : id)));
      // Nest 11 leaves a rejection unhandled for each reply that the broker has not confirmed when it closes.
      await channel.waitForConfirms();
      await app.close();
      expect([await ready(source, source.name), app.told]).toEqual([0, []]);
    });

    it('settles the events of a handler that cannot, and leaves the others to their handler', async () => {
      const [source, seen] = [await open(), []];
      @Controller()
      class Plain {
        @EventPattern('plain') async plain(@Payload() id) {
          seen.push(id);
          if (id === 7) throw new Error('A bug');
        }
        @EventPattern('by-hand') byHand(@Payload() id, @Ctx() _context) {
          seen.push(id);
        }
      }
      const app = await start(source, [idle(), Plain]);
      await emit(source, 'plain', range(50));
      await emit(source, 'by-hand', [50]);
      await until(async () => seen.length === 51 && (await source.deadLetters()).length > 0);
      await app.close();
      await until(() => ready(source, source.name));
      expect((await source.deadLetters()).map(({ body }) => JSON.parse(body).data)).toEqual([7]);
      expect(await ready(source, source.name)).toBe(1);
    });

    it('settles events that reach a @MessagePattern, and delivers again what it gives back after its reply', async () => {
      const [source, seen] = [await open(), []];
      @Controller()
      class Requests {
        @MessagePattern('ask') ask(@Payload() id, @Ctx() context) {
          const message = context.getMessage();
          const isFirst = !message.fields.redelivered;
          if (id === 'late')
            setTimeout(() => isFirst && context.getChannelRef().nack(message, false, true), 50);
          return seen.push(id);
        }
      }
      const app = await start(source, [idle(), Requests], { prefetchCount: 4 });
      await emit(source, 'ask', range(10));
      source.channel.sendToQueue(source.name, Buffer.from('{"pattern":"ask","id":"1","data":"late"}'), {
        replyTo: 'nobody',
      });
      await until(() => seen.length >= 12);
      // Nest 11 throws if it closes before the broker has confirmed a reply. This event follows that confirmation.
      await emit(source, 'ask', ['last']);
      await until(() => seen.includes('last'));
      await app.close();
      expect([seen, await ready(source, source.name)]).toEqual([[...range(10), 'late', 'late', 'last'], 0]);
    });

    it("does not let a handler's bulk acknowledgement take a waiting event", async () => {
      const [source, acked] = [await open(), jest.fn()];
      const ackAllUpTo = (_data, context) => acked(context.getChannelRef().ack(context.getMessage(), true));
      const app = await start(source, [
        controllerFor('down', [[Consumer()], () => Promise.reject(refused())]),
        controllerFor('bulk', [[], ackAllUpTo]),
      ]);
      await emit(source, 'down', [1]);
      await emit(source, 'bulk', [2]);
      await until(() => acked.mock.calls.length > 0);
      await app.close();
      await until(() => ready(source, source.name));
      expect((await source.channel.get(source.name)).content.toString()).toContain('down');
      expect([await ready(source, source.name), app.told]).toEqual([0, []]);
    });
  });

  describe('a healthy event is handled', () => {
    it.each([
      ['its handler', () => Promise.reject(new NotFoundException())],
      ['a dependency', (url) => createFetch()(url)],
    ])('behind 200 that %s answers with 404', async (_title, fail) => {
      const [source, api, handled] = [await open(), await startServer(), []];
      api.always(404);
      await fill(source, 201);
      await consuming(source, [[[Consumer()], ({ id }) => (id < 200 ? fail(api.url) : handled.push(id))]]);
      await until(async () => handled.length > 0 && (await source.deadLetters()).length === 200);
      expect(handled).toEqual([200]);
    });

    it.each([
      ['classic', undefined],
      ['quorum', QUORUM],
    ])('behind two patterns whose dependencies are down, on a %s queue', async (_title, queueOptions) => {
      const [source, down] = [await open(queueOptions), new Set(['mail', 'ship'])];
      const handled = { mail: [], ship: [], pay: [] };
      const controllers = Object.keys(handled).map((pattern) =>
        controllerFor(pattern, [
          [Consumer(QUICK)],
          (id) => (down.has(pattern) ? Promise.reject(refused()) : handled[pattern].push(id)),
        ]),
      );
      for (const pattern of Object.keys(handled)) await emit(source, pattern, range(60));
      const first = await start(source, controllers);
      await until(() => handled.pay.length >= 60);
      down.delete('ship');
      await until(() => handled.ship.length >= 50);
      await first.close();
      down.clear();
      await start(source, controllers);
      await until(() => handled.mail.length >= 60 && handled.ship.length >= 60);
      expect(Object.values(handled).map(sorted)).toEqual([range(60), range(60), range(60)]);
    });

    it('behind events that are too deep to copy, or too large', async () => {
      const [source, handled] = [await open(), []];
      const deep = `{"pattern":"order","data":${'['.repeat(1_100)}${']'.repeat(1_100)}}`;
      await Promise.all(range(20).map(() => source.sendRaw(deep)));
      await emit(source, 'order', ['x'.repeat(5_000), 1]);
      await start(source, [controllerFor('order', [[Consumer()], (id) => handled.push(id)])], {
        maxMessageSize: 4_000,
      });
      await until(async () => handled.length > 0 && (await source.deadLetters()).length >= 21);
      const reasons = (await source.deadLetters()).map(({ headers }) => headers['x-breakwater-reason']);
      expect([handled, reasons]).toEqual([[1], range(21).fill('unreadable')]);
    });

    it('behind dead letters whose queue is full, and none of those runs again', async () => {
      const [source, runs] = [await open(), []];
      const dead = `${source.name}.dead`;
      await source.channel.assertQueue(dead, { maxLength: 0, overflow: 'reject-publish' });
      const handle = (id) => (runs.push(id), id < 30 && Promise.reject(new NotFoundException()));
      const controllers = [controllerFor('order', [[Consumer()], handle])];
      await emit(source, 'order', range(31));
      const first = await start(source, controllers);
      await until(() => runs.includes(30) && first.told.length >= 60);
      await first.close();
      expect(first.told.filter((code) => code === 'DEAD_LETTER_NOT_STORED')).toHaveLength(30);

      await source.channel.deleteQueue(dead);
      await start(source, controllers);
      await until(async () => (await source.deadLetters()).length >= 30);
      expect(sorted(runs)).toEqual(range(31));
      expect((await source.deadLetters())[0].headers).toMatchObject({ 'x-breakwater-reason': 'permanent' });
    });

    it('during a memory alarm, behind more poison events than the prefetch, which are stored once', async () => {
      const cases = await Promise.all(
        [undefined, QUORUM].map(async (queue) => ({ source: await open(queue), runs: [] })),
      );
      for (const { source } of cases) await emit(source, 'order', range(200));
      await broker.setMemoryAlarm(true);
      try {
        for (const { source, runs } of cases) {
          const handle = (id) => (runs.push(id), id % 4 ? sleep(2) : Promise.reject(new NotFoundException()));
          const { told } = await start(source, [controllerFor('order', [[Consumer()], handle])]);
          await until(() => runs.length >= 200 && told.includes('DEAD_LETTER_NOT_STORED'));
        }
      } finally {
        await broker.setMemoryAlarm(false);
      }
      for (const { source, runs } of cases) {
        await until(async () => (await source.deadLetters()).length >= 50);
        await sleep(100);
        expect([sorted(runs), (await source.deadLetters()).length]).toEqual([range(200), 50]);
      }
    });
  });

  describe('when the connection is lost', () => {
    it.each([
      ['while the handlers run', undefined, 'running'],
      ['while the handlers run, on a quorum queue', QUORUM, 'running'],
      ['silently, before the handlers end', undefined, 'silent'],
    ])('%s, each of 25 equal events is handled once', async (_title, queueOptions, when) => {
      const [source, { proxy, urls }, slow] = [await open(queueOptions), await throughProxy(), gate()];
      const [began, ended] = [jest.fn(), jest.fn()];
      const handle = () => (began(), slow.promise.then(ended));
      const app = await start(source, [controllerFor('order', [[Consumer()], handle])], { urls });
      await emit(source, 'order', range(25).fill('same'));
      await until(() => began.mock.calls.length === 20);
      await sleep(10);
      if (when === 'silent') {
        proxy.silence();
        slow.open();
        await until(() => ended.mock.calls.length === 20);
      }
      proxy.dropConnections();
      await until(() => app.told.length > 0 && !consumersOf(app)[0].stopped);
      slow.open();
      await until(async () => ended.mock.calls.length >= 25 && (await ready(source, source.name)) === 0);
      await app.close();
      expect([ended.mock.calls.length, await ready(source, source.name), app.told]).toEqual([
        25,
        0,
        ['CONSUMER_STOPPED'],
      ]);
    });

    it('with the acknowledgement of an event that has an id, it is not handled again', async () => {
      const [source, { proxy, urls }, runs] = [await open(), await throughProxy(), []];
      const handle = ({ id }) => (runs.push(id) === 1 ? proxy.cut('before', /./) : undefined);
      await start(source, [controllerFor(source.name, [[Consumer()], handle])], { urls, prefetchCount: 1 });
      await fill(source, 2);
      await until(() => runs.includes(1));
      expect([runs, proxy.accepted]).toEqual([[0, 1], 2]);
    });

    it('only the handler that had failed runs again', async () => {
      const [source, { proxy, urls }, mail] = [await open(), await throughProxy(), jest.fn()];
      const ship = jest
        .fn()
        .mockImplementationOnce(() => (proxy.dropConnections(), Promise.reject(refused())));
      await start(source, [controllerFor('order', [[Consumer()], mail], [[Consumer(QUICK)], ship])], {
        urls,
      });
      await emit(source, 'order', [1]);
      await until(() => ship.mock.calls.length === 2);
      expect(mail).toHaveBeenCalledTimes(1);
    });

    it('silently under the copies, their wait ends and the connection is replaced', async () => {
      const [source, { proxy, urls }] = [await open(), await throughProxy()];
      const publisher = new Publisher(
        new ServerRMQ(source.transport({ urls, socketOptions: { reconnectTimeInSeconds: 0.05 } }).options),
        1_000,
      );
      afterTest(() => publisher.close());
      const isStored = () =>
        publisher.publish({ queue: source.name }, Buffer.from('copy'), {}).then(
          () => true,
          () => false,
        );
      await until(isStored);
      proxy.silence();
      await expect(publisher.publish({ queue: source.name }, Buffer.from('lost'), {})).rejects.toThrow(
        /did not answer/,
      );
      await until(isStored);
      expect(proxy.accepted).toBeGreaterThan(1);
    });
  });

  it('keeps an event through more deploys than the delivery limit of its quorum queue', async () => {
    const [source, handle] = [await open(QUORUM), jest.fn(() => Promise.reject(refused()))];
    const controllers = [
      controllerFor('order', [[Consumer({ retry: { delay: 50, maxDelay: 50 } })], handle]),
    ];
    await emit(source, 'order', [1]);
    for (let deploys = 0; deploys < 10; deploys++) {
      const { proxy, urls } = await throughProxy();
      const app = await start(source, controllers, { urls });
      await until(() => consumersOf(app)[0].retried >= 4);
      // The later ones end as a killed process does.
      if (deploys >= 5) proxy.stop();
      await until(() => deploys < 5 || consumersOf(app)[0].stopped);
      await app.close();
    }
    handle.mockReset();
    await start(source, controllers);
    await until(() => handle.mock.calls.length > 0);
    expect(await source.deadLetters()).toEqual([]);
  });

  it('keeps the exchange and routing key of a dead letter, also for its handler once it is sent back', async () => {
    const [source, routes] = [await open(), []];
    const handle = (_data, context) => {
      const { exchange, routingKey } = context.getMessage().fields;
      if (routes.push([exchange, routingKey]) === 1) throw new NotFoundException();
    };
    await start(source, [controllerFor('order.*', [[Consumer()], handle])], {
      exchange: source.name,
      wildcards: true,
    });
    source.channel.publish(source.name, 'order.paid', Buffer.from('{"pattern":"order.paid","data":1}'));
    await until(async () => (await source.deadLetters()).length > 0);
    const [{ body, headers }] = await source.deadLetters();
    expect(headers).toMatchObject({
      'x-breakwater-exchange': source.name,
      'x-breakwater-routing-key': 'order.paid',
    });
    await source.sendRaw(body, headers);
    await until(() => routes.length === 2);
    expect(routes[1]).toEqual([source.name, 'order.paid']);
  });

  it.each([[{}], [{ noAssert: true }]])(
    'says that it has stopped when its queue is deleted, and subscribes again, with %j',
    async (options) => {
      const [source, handle] = [await open(), jest.fn()];
      const app = await start(source, [controllerFor('order', [[Consumer()], handle])], options);
      await source.channel.deleteQueue(source.name);
      await until(() => app.told.length > 0);
      if (options.noAssert) await until(() => consumersOf(app)[0].stopped?.includes('NOT-FOUND'));
      await source.channel.assertQueue(source.name);
      await emit(source, 'order', [1]);
      await until(() => handle.mock.calls.length > 0 && !consumersOf(app)[0].stopped);
      expect(app.told).toEqual(['CONSUMER_STOPPED']);
    },
  );
});
