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
import { consuming, controllerFor, rabbitmqLine } from '../../../../libs/test-kit/src/event-brokers.js';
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
async function start(line, controllers, options = {}) {
  const told = [];
  const resilience = { errors: { onError: ({ code }) => told.push(code) } };
  const transport = line.transport({ socketOptions: { reconnectTimeInSeconds: 0.05 }, ...options });
  return { told, ...(await startMicroservice(transport, { controllers, resilience })) };
}

describeWithRabbitmq('on RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());
  const open = (queueOptions) => rabbitmqLine(broker.url, queueOptions);
  const throughProxy = async () => {
    const proxy = await CuttingProxy.start(broker.port);
    afterTest(() => proxy.stop());
    return { proxy, urls: [`amqp://127.0.0.1:${proxy.port}`] };
  };
  const fill = (line, count) => Promise.all(Array.from({ length: count }, (_, id) => line.send({ id })));

  describe('beside a @Consumer', () => {
    const idle = () => controllerFor('idle', [[Consumer()], () => undefined]);

    it('answers more requests than the prefetch, whoever acknowledges them', async () => {
      @Controller()
      class Requests {
        @MessagePattern('ask') ask(@Payload() id, @Ctx() context) {
          const ack = () => context.getChannelRef().ack(context.getMessage());
          if (id % 4 === 1) ack();
          if (id % 4 === 2) setTimeout(ack, 5);
          if (id % 4 === 3) throw new NotFoundException();
          return id;
        }
      }
      const line = await open();
      const app = await start(line, [idle(), Requests], { prefetchCount: 5 });
      const client = ClientProxyFactory.create(line.transport({ noAck: true }));
      afterTest(() => client.close());
      const answers = range(50).map((id) => lastValueFrom(client.send('ask', id)).catch(() => 'refused'));
      expect(await Promise.all(answers)).toEqual(range(50).map((id) => (id % 4 === 3 ? 'refused' : id)));
      await app.close();
      expect([await ready(line, line.name), app.told]).toEqual([0, []]);
    });

    it('settles the events of a handler that cannot, and leaves the others to their handler', async () => {
      const [line, seen] = [await open(), []];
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
      const app = await start(line, [idle(), Plain]);
      await emit(line, 'plain', range(50));
      await emit(line, 'by-hand', [50]);
      await until(async () => seen.length === 51 && (await line.deadLetters()).length > 0);
      await app.close();
      await until(() => ready(line, line.name));
      expect((await line.deadLetters()).map(({ body }) => JSON.parse(body).data)).toEqual([7]);
      expect(await ready(line, line.name)).toBe(1);
    });

    it('settles events that reach a @MessagePattern, and delivers again what it gives back after its reply', async () => {
      const [line, seen] = [await open(), []];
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
      const app = await start(line, [idle(), Requests], { prefetchCount: 4 });
      await emit(line, 'ask', range(10));
      line.channel.sendToQueue(line.name, Buffer.from('{"pattern":"ask","id":"1","data":"late"}'), {
        replyTo: 'nobody',
      });
      await until(() => seen.length >= 12);
      // Nest 11 throws if it closes before the broker has confirmed a reply. This event follows that confirmation.
      await emit(line, 'ask', ['last']);
      await until(() => seen.includes('last'));
      await app.close();
      expect([seen, await ready(line, line.name)]).toEqual([[...range(10), 'late', 'late', 'last'], 0]);
    });

    it("does not let a handler's bulk acknowledgement take a waiting event", async () => {
      const [line, acked] = [await open(), jest.fn()];
      const ackAllUpTo = (_data, context) => acked(context.getChannelRef().ack(context.getMessage(), true));
      const app = await start(line, [
        controllerFor('down', [[Consumer()], () => Promise.reject(refused())]),
        controllerFor('bulk', [[], ackAllUpTo]),
      ]);
      await emit(line, 'down', [1]);
      await emit(line, 'bulk', [2]);
      await until(() => acked.mock.calls.length > 0);
      await app.close();
      await until(() => ready(line, line.name));
      expect((await line.channel.get(line.name)).content.toString()).toContain('down');
      expect([await ready(line, line.name), app.told]).toEqual([0, []]);
    });
  });

  describe('a healthy event is handled', () => {
    it.each([
      ['its handler', () => Promise.reject(new NotFoundException())],
      ['a dependency', (url) => createFetch()(url)],
    ])('behind 200 that %s answers with 404', async (_title, fail) => {
      const [line, api, handled] = [await open(), await startServer(), []];
      api.always(404);
      await fill(line, 201);
      await consuming(line, [[[Consumer()], ({ id }) => (id < 200 ? fail(api.url) : handled.push(id))]]);
      await until(async () => handled.length > 0 && (await line.deadLetters()).length === 200);
      expect(handled).toEqual([200]);
    });

    it.each([
      ['classic', undefined],
      ['quorum', QUORUM],
    ])('behind two patterns whose dependencies are down, on a %s queue', async (_title, queueOptions) => {
      const [line, down] = [await open(queueOptions), new Set(['mail', 'ship'])];
      const handled = { mail: [], ship: [], pay: [] };
      const controllers = Object.keys(handled).map((pattern) =>
        controllerFor(pattern, [
          [Consumer(QUICK)],
          (id) => (down.has(pattern) ? Promise.reject(refused()) : handled[pattern].push(id)),
        ]),
      );
      for (const pattern of Object.keys(handled)) await emit(line, pattern, range(60));
      const first = await start(line, controllers);
      await until(() => handled.pay.length >= 60);
      down.delete('ship');
      await until(() => handled.ship.length >= 50);
      await first.close();
      down.clear();
      await start(line, controllers);
      await until(() => handled.mail.length >= 60 && handled.ship.length >= 60);
      expect(Object.values(handled).map(sorted)).toEqual([range(60), range(60), range(60)]);
    });

    it('behind events that are too deep to copy, or too large', async () => {
      const [line, handled] = [await open(), []];
      const deep = `{"pattern":"order","data":${'['.repeat(1_100)}${']'.repeat(1_100)}}`;
      await Promise.all(range(20).map(() => line.sendRaw(deep)));
      await emit(line, 'order', ['x'.repeat(5_000), 1]);
      await start(line, [controllerFor('order', [[Consumer()], (id) => handled.push(id)])], {
        maxMessageSize: 4_000,
      });
      await until(async () => handled.length > 0 && (await line.deadLetters()).length >= 21);
      const reasons = (await line.deadLetters()).map(({ headers }) => headers['x-breakwater-reason']);
      expect([handled, reasons]).toEqual([[1], range(21).fill('unreadable')]);
    });

    it('behind dead letters whose queue is full, and none of those runs again', async () => {
      const [line, runs] = [await open(), []];
      const dead = `${line.name}.dead`;
      await line.channel.assertQueue(dead, { maxLength: 0, overflow: 'reject-publish' });
      const handle = (id) => (runs.push(id), id < 30 && Promise.reject(new NotFoundException()));
      const controllers = [controllerFor('order', [[Consumer()], handle])];
      await emit(line, 'order', range(31));
      const first = await start(line, controllers);
      await until(() => runs.includes(30) && first.told.length >= 60);
      await first.close();
      expect(first.told.filter((code) => code === 'DEAD_LETTER_NOT_STORED')).toHaveLength(30);

      await line.channel.deleteQueue(dead);
      await start(line, controllers);
      await until(async () => (await line.deadLetters()).length >= 30);
      expect(sorted(runs)).toEqual(range(31));
      expect((await line.deadLetters())[0].headers).toMatchObject({ 'x-breakwater-reason': 'permanent' });
    });

    it('during a memory alarm, behind more poison events than the prefetch, which are stored once', async () => {
      const cases = await Promise.all(
        [undefined, QUORUM].map(async (queue) => ({ line: await open(queue), runs: [] })),
      );
      for (const { line } of cases) await emit(line, 'order', range(200));
      await broker.setMemoryAlarm(true);
      try {
        for (const { line, runs } of cases) {
          const handle = (id) => (runs.push(id), id % 4 ? sleep(2) : Promise.reject(new NotFoundException()));
          const { told } = await start(line, [controllerFor('order', [[Consumer()], handle])]);
          await until(() => runs.length >= 200 && told.includes('DEAD_LETTER_NOT_STORED'));
        }
      } finally {
        await broker.setMemoryAlarm(false);
      }
      for (const { line, runs } of cases) {
        await until(async () => (await line.deadLetters()).length >= 50);
        await sleep(100);
        expect([sorted(runs), (await line.deadLetters()).length]).toEqual([range(200), 50]);
      }
    });
  });

  describe('when the connection is lost', () => {
    it.each([
      ['while the handlers run', undefined, 'running'],
      ['while the handlers run, on a quorum queue', QUORUM, 'running'],
      ['silently, before the handlers end', undefined, 'silent'],
    ])('%s, each of 25 equal events is handled once', async (_title, queueOptions, when) => {
      const [line, { proxy, urls }, slow] = [await open(queueOptions), await throughProxy(), gate()];
      const [began, ended] = [jest.fn(), jest.fn()];
      const handle = () => (began(), slow.promise.then(ended));
      const app = await start(line, [controllerFor('order', [[Consumer()], handle])], { urls });
      await emit(line, 'order', range(25).fill('same'));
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
      await until(async () => ended.mock.calls.length >= 25 && (await ready(line, line.name)) === 0);
      await app.close();
      expect([ended.mock.calls.length, await ready(line, line.name), app.told]).toEqual([
        25,
        0,
        ['CONSUMER_STOPPED'],
      ]);
    });

    it('with the acknowledgement of an event that has an id, it is not handled again', async () => {
      const [line, { proxy, urls }, runs] = [await open(), await throughProxy(), []];
      const handle = ({ id }) => (runs.push(id) === 1 ? proxy.cut('before', /./) : undefined);
      await start(line, [controllerFor(line.name, [[Consumer()], handle])], { urls, prefetchCount: 1 });
      await fill(line, 2);
      await until(() => runs.includes(1));
      expect([runs, proxy.accepted]).toEqual([[0, 1], 2]);
    });

    it('only the handler that had failed runs again', async () => {
      const [line, { proxy, urls }, mail] = [await open(), await throughProxy(), jest.fn()];
      const ship = jest
        .fn()
        .mockImplementationOnce(() => (proxy.dropConnections(), Promise.reject(refused())));
      await start(line, [controllerFor('order', [[Consumer()], mail], [[Consumer(QUICK)], ship])], { urls });
      await emit(line, 'order', [1]);
      await until(() => ship.mock.calls.length === 2);
      expect(mail).toHaveBeenCalledTimes(1);
    });

    it('silently under the copies, their wait ends and the connection is replaced', async () => {
      const [line, { proxy, urls }] = [await open(), await throughProxy()];
      const publisher = new Publisher(
        new ServerRMQ(line.transport({ urls, socketOptions: { reconnectTimeInSeconds: 0.05 } }).options),
        1_000,
      );
      afterTest(() => publisher.close());
      const isStored = () =>
        publisher.publish({ queue: line.name }, Buffer.from('copy'), {}).then(
          () => true,
          () => false,
        );
      await until(isStored);
      proxy.silence();
      await expect(publisher.publish({ queue: line.name }, Buffer.from('lost'), {})).rejects.toThrow(
        /did not answer/,
      );
      await until(isStored);
      expect(proxy.accepted).toBeGreaterThan(1);
    });
  });

  it('keeps an event through more deploys than the delivery limit of its quorum queue', async () => {
    const [line, handle] = [await open(QUORUM), jest.fn(() => Promise.reject(refused()))];
    const controllers = [
      controllerFor('order', [[Consumer({ retry: { delay: 50, maxDelay: 50 } })], handle]),
    ];
    await emit(line, 'order', [1]);
    for (let deploys = 0; deploys < 10; deploys++) {
      const { proxy, urls } = await throughProxy();
      const app = await start(line, controllers, { urls });
      await until(() => consumersOf(app)[0].retried >= 4);
      // The later ones end as a killed process does.
      if (deploys >= 5) proxy.stop();
      await until(() => deploys < 5 || consumersOf(app)[0].stopped);
      await app.close();
    }
    handle.mockReset();
    await start(line, controllers);
    await until(() => handle.mock.calls.length > 0);
    expect(await line.deadLetters()).toEqual([]);
  });

  it('keeps the exchange and routing key of a dead letter, also for its handler once it is sent back', async () => {
    const [line, routes] = [await open(), []];
    const handle = (_data, context) => {
      const { exchange, routingKey } = context.getMessage().fields;
      if (routes.push([exchange, routingKey]) === 1) throw new NotFoundException();
    };
    await start(line, [controllerFor('order.*', [[Consumer()], handle])], {
      exchange: line.name,
      wildcards: true,
    });
    line.channel.publish(line.name, 'order.paid', Buffer.from('{"pattern":"order.paid","data":1}'));
    await until(async () => (await line.deadLetters()).length > 0);
    const [{ body, headers }] = await line.deadLetters();
    expect(headers).toMatchObject({
      'x-breakwater-exchange': line.name,
      'x-breakwater-routing-key': 'order.paid',
    });
    await line.sendRaw(body, headers);
    await until(() => routes.length === 2);
    expect(routes[1]).toEqual([line.name, 'order.paid']);
  });

  it.each([[{}], [{ noAssert: true }]])(
    'says that it has stopped when its queue is deleted, and subscribes again, with %j',
    async (options) => {
      const [line, handle] = [await open(), jest.fn()];
      const app = await start(line, [controllerFor('order', [[Consumer()], handle])], options);
      await line.channel.deleteQueue(line.name);
      await until(() => app.told.length > 0);
      if (options.noAssert) await until(() => consumersOf(app)[0].stopped?.includes('NOT-FOUND'));
      await line.channel.assertQueue(line.name);
      await emit(line, 'order', [1]);
      await until(() => handle.mock.calls.length > 0 && !consumersOf(app)[0].stopped);
      expect(app.told).toEqual(['CONSUMER_STOPPED']);
    },
  );
});
