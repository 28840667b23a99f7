import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { MessagePattern, Transport } from '@nestjs/microservices';
import amqp from 'amqplib';
import {
  Bulkhead,
  CircuitBreaker,
  Consumer,
  Fallback,
  RateLimit,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { describeWithRabbitmq, startRabbitmq } from '../../../../libs/test-kit/src/brokers.js';
import { consuming, controllerFor, rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, gate, outage, refused, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';
import { startApp, startContext, startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';

describeWithRabbitmq('on RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());
  const open = () => rabbitmqSource(broker.url);
  const fill = (source, count) => Promise.all(Array.from({ length: count }, (_, id) => source.send({ id })));

  it('warns of handlers that hang, and not of those that have ended or just begun', async () => {
    const intervals = jest.spyOn(globalThis, 'setInterval');
    afterTest(() => intervals.mockRestore());
    const [source, held, seen] = [await open(), gate(), []];
    const handle = ({ id }) => (seen.push(id), id < 2 ? held.promise : undefined);
    const { logs } = await consuming(source, [[[Consumer()], handle]]);
    const pass30Seconds = () => intervals.mock.calls.forEach(([tick, ms]) => ms === 30_000 && tick());
    const warnings = () => logs.warnings.filter((line) => line.includes('have run for over'));
    await fill(source, 3);
    await until(() => seen.length === 3);
    pass30Seconds();
    const early = warnings();
    pass30Seconds();
    held.open();
    expect([early, JSON.stringify(warnings())]).toEqual([
      [],
      expect.stringContaining('with 2 of its events'),
    ]);
  });

  describe("with Nest's defaults, where an event never comes again", () => {
    const DEFAULTS = { noAck: true, prefetchCount: 0 };

    it.each([
      ['a bulkhead', () => [Bulkhead()], 30],
      ['a rate limit', () => [RateLimit({ limit: 100, per: '200ms' })], 400],
      [
        'a bulkhead under a total timeout',
        () => [Bulkhead({ maxConcurrent: 1 }), Timeout({ total: '3s' })],
        500,
      ],
    ])(
      '%s loses none of a backlog of 500, also if the app closes',
      async (_title, decorators, mostAtOnce) => {
        const [source, seen] = [await open(), { handled: 0, running: 0, peak: 0 }];
        await fill(source, 500);
        const handle = async () => {
          seen.peak = Math.max(seen.peak, ++seen.running);
          await sleep(20);
          seen.running -= 1;
          seen.handled += 1;
        };
        const { close } = await consuming(source, [[decorators(), handle]], {}, DEFAULTS);
        await until(() => seen.handled > 100);
        await close();
        expect(seen.handled).toBe(500);
        expect(seen.peak).toBeLessThanOrEqual(mostAtOnce);
      },
    );

    it('an open circuit loses no event that the handler would have handled', async () => {
      const [source, handled] = [await open(), []];
      const handle = ({ isDown }) => (isDown ? Promise.reject(refused()) : handled.push(1));
      const policies = [
        Retry({ delay: 1 }),
        CircuitBreaker({ name: 'api', consecutiveFailures: 3, openFor: '1m' }),
      ];
      const { service } = await consuming(source, [[policies, handle]], {}, DEFAULTS);
      const resilience = service.get(ResilienceService);
      for (let count = 0; count < 5; count++) await source.send({ isDown: true });
      await until(() => resilience.breaker('api').state === 'open');
      await fill(source, 50);
      await until(() => handled.length === 50);
      expect(resilience.audit().findings).toContainEqual({
        rule: 'events',
        operation: 'Events.on0',
        message: expect.stringContaining('@Consumer'),
      });
    });

    it.each([
      ['a fallback answers', (note) => [Fallback({ handler: note }), Bulkhead({ maxConcurrent: 1 })], 1, 2],
      ['the queue was chosen', () => [Bulkhead({ maxConcurrent: 1, maxQueue: 0 })], 1, 0],
      [
        'only a stale fallback, which has nothing',
        () => [
          Fallback({ stale: { key: ({ id }) => String(id), maxAge: '1m' } }),
          Bulkhead({ maxConcurrent: 1 }),
        ],
        3,
        0,
      ],
    ])('where %s', async (_title, decorators, runs, fallbacks) => {
      const [source, handle, fallBack] = [await open(), jest.fn(() => sleep(300)), jest.fn()];
      await fill(source, 3);
      const { close } = await consuming(source, [[decorators(fallBack), handle]], {}, DEFAULTS);
      await until(() => handle.mock.calls.length > 0);
      await sleep(200);
      await close();
      expect([handle.mock.calls.length, fallBack.mock.calls.length]).toEqual([runs, fallbacks]);
    });
  });

  describe('@Consumer', () => {
    it.each([
      [{ noAck: true }, /@Consumer on Events.on0: .*set noAck: false/],
      [{ prefetchCount: 0 }, /set prefetchCount/],
    ])('stops the boot with %j', async (options, fix) => {
      await expect(consuming(await open(), [[[Consumer()], () => undefined]], {}, options)).rejects.toThrow(
        fix,
      );
    });

    it('works in a hybrid app that inherits nothing, and names the handlers that have none', async () => {
      const [source, handled] = [await open(), []];
      const byHand = (_order, context) => context.getChannelRef().ack(context.getMessage());
      const strayAck = (order, context) => (byHand(order, context), handled.push(order.id));
      const controllers = [
        controllerFor(source.name, [[Consumer()], strayAck]),
        controllerFor('other', [[], byHand]),
      ];
      const setUp = (app) => (
        app.connectMicroservice(source.transport({ prefetchCount: 1 })),
        app.startAllMicroservices()
      );
      const { logs } = await startApp('fastify', { controllers, setUp });
      await source.sendRaw(JSON.stringify({ pattern: 'other', data: {} }));
      await source.sendRaw(JSON.stringify({ pattern: 'unknown', data: {} }));
      await source.sendRaw('not JSON');
      await fill(source, 3);

      await until(() => handled.length >= 3);
      expect(handled).toEqual([0, 1, 2]);
      expect((await source.deadLetters()).map(({ headers }) => headers['x-breakwater-code'])).toEqual([
        'NO_HANDLER',
        'NO_HANDLER',
      ]);
      expect(logs.warnings).toEqual([
        expect.stringContaining('have none: Events.on0'),
        expect.stringContaining('remove the call'),
      ]);
    });

    it('hands over an event that one of its handlers has handled', async () => {
      const [source, mail, ship] = [await open(), jest.fn(), jest.fn()];
      const first = await consuming(source, [
        [[Consumer()], mail],
        [[Consumer()], () => Promise.reject(refused())],
      ]);
      await source.send({});
      await until(() => first.service.get(ResilienceService).snapshot().consumers[0].held > 0);
      await first.close();
      await consuming(source, [
        [[Consumer()], mail],
        [[Consumer()], ship],
      ]);
      await until(() => ship.mock.calls.length > 0);
      expect([mail.mock.calls.length, await source.deadLetters()]).toEqual([1, []]);
    });

    it('takes back a dead letter as 0.3.0 stored it', async () => {
      const [source, mail, ship] = [await open(), jest.fn(), jest.fn()];
      await consuming(source, [
        [[Consumer()], mail],
        [[Consumer()], ship],
      ]);
      await source.send(
        {},
        {
          'x-request-id': 'r-1',
          'x-breakwater-format': '1',
          'x-breakwater-done': 'Events.on0',
          'x-breakwater-reason': 'in-doubt',
          'x-breakwater-code': 'DOWN',
        },
      );
      await until(() => ship.mock.calls.length > 0);
      expect(mail).not.toHaveBeenCalled();
    });

    it('applies no progress to an event that a handler passes on, or that reaches another queue', async () => {
      const [source, other, runs] = [await open(), await open(), []];
      const relay = ({ id }, context) =>
        id === 1 && source.send({ id: 2 }, context.getMessage().properties.headers);
      const note = [[Consumer()], ({ id }) => runs.push(id)];
      await consuming(source, [note, [[Consumer()], relay]]);
      await consuming(other, [note]);
      const headers = {
        'x-breakwater-format': '1',
        'x-breakwater-done': 'Events.on0',
        'x-breakwater-queue': source.name,
      };
      await source.send({ id: 1 }, headers);
      await other.send({ id: 3 }, headers);
      await until(() => runs.length >= 2);
      expect(new Set(runs)).toEqual(new Set([2, 3]));
    });

    it('stores a dead letter whose headers leave no room for ours', async () => {
      const source = await open();
      await consuming(source, [[[Consumer()], () => null.field]]);
      await source.send({}, { large: 'x'.repeat(65_450), small: 'kept' });
      await until(async () => (await source.deadLetters()).length > 0);
      const [{ headers }] = await source.deadLetters();
      expect([headers.large, headers.small, headers['x-breakwater-dropped']]).toEqual([
        undefined,
        'kept',
        '1',
      ]);
    });

    it("keeps dead letters in an operator's own queue, and takes them back as the manual shows", async () => {
      const [source, mail] = [await open(), jest.fn()];
      const ship = jest.fn().mockRejectedValueOnce(outage());
      await source.channel.assertQueue(`${source.name}.dead`, { durable: true, maxLength: 1_000 });
      await consuming(source, [
        [[Consumer()], mail],
        [[Consumer()], ship],
      ]);
      source.channel.sendToQueue(
        source.name,
        Buffer.from(JSON.stringify({ pattern: source.name, data: {} })),
        {
          expiration: 300,
        },
      );
      await until(async () => (await source.channel.checkQueue(`${source.name}.dead`)).messageCount === 1);
      await sleep(400);

      const connection = await amqp.connect(broker.url);
      afterTest(() => connection.close());
      await fromManual('durable-work/consumers.md', 'sendBackToQueue')(
        await connection.createConfirmChannel(),
        source.name,
      );
      await until(() => ship.mock.calls.length === 2);
      expect(mail).toHaveBeenCalledTimes(1);
    });
  });
});

describe('@Consumer stops the boot', () => {
  it('on a transport that cannot deliver again', async () => {
    const controllers = [controllerFor('order', [[Consumer()], () => undefined])];
    await expect(startMicroservice({ transport: Transport.TCP }, { controllers })).rejects.toThrow(
      /ServerTCP cannot deliver an event again/,
    );
  });

  it('with a wrong option', async () => {
    const controllers = [controllerFor('order', [[Consumer({ retry: { for: 'ever' } })], () => undefined])];
    await expect(startContext({ controllers })).rejects.toThrow(/@Consumer on Events.on0: retry.for/);
  });

  it('on a handler that answers', async () => {
    @Controller()
    class Orders {
      @MessagePattern('order') @Consumer() async find() {}
    }
    await expect(startContext({ controllers: [Orders] })).rejects.toThrow(/add @EventPattern/);
  });
});
