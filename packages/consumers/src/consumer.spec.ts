import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Catch, Controller, UseFilters, UseGuards, UseInterceptors } from '@nestjs/common';
import { EventPattern, Payload } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import {
  CircuitBreaker,
  Consumer,
  currentRequestId,
  DomainException,
  Idempotent,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { EMPTY, of, tap } from 'rxjs';
import {
  describeWithKafka,
  describeWithRabbitmq,
  startKafka,
  startRabbitmq,
} from '../../../libs/test-kit/src/brokers.js';
import { consuming, kafkaSource, rabbitmqSource } from '../../../libs/test-kit/src/event-brokers.js';
import { gate, refused, sleep, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { startMicroservice } from '../../../libs/test-kit/src/nest-app.js';

const QUICK = { retry: { delay: 20, maxDelay: 200 } };

async function lettersOf(source, count) {
  await until(async () => (await source.deadLetters()).length >= count);
  return source.deadLetters();
}

/** What `@Consumer` promises on every broker. */
function itKeepsItsPromises(open) {
  it('tries again through an outage, and makes each charge once', async () => {
    const [source, api] = [await open(), await startServer()];
    const send = createFetch({ baseUrl: api.url });
    await api.stop();
    const charge = ({ id }) => send('/', { method: 'POST', body: String(id) });
    const { service } = await consuming(source, [
      [[Consumer(QUICK), CircuitBreaker({ consecutiveFailures: 2, openFor: 100 })], charge],
    ]);
    for (const id of [1, 2, 3]) await source.send({ id });
    const counts = () => service.get(ResilienceService).snapshot().consumers[0];
    await until(() => counts().retried > 5 && counts().held > 0);
    await api.listen();

    await until(() => api.calls >= 3);
    await sleep(300);
    expect(api.requests.map(({ body }) => body).toSorted()).toEqual(['1', '2', '3']);
    expect(counts()).toMatchObject({ name: source.name, held: 0, dead: 0 });
  });

  it('makes a dead letter of each event that waiting would not mend, and goes on', async () => {
    class Order {
      @IsInt() id: number;
    }
    @Catch()
    class Swallow {
      catch = () => EMPTY;
    }
    const [source, api, told, handled] = [await open(), await startServer(), [], []];
    api.always(500);
    const guard = { canActivate: (context) => context.getArgByIndex(0).id !== 4 };
    @Controller()
    class Events {
      @Consumer(QUICK)
      @EventPattern(source.name)
      @UseGuards(guard)
      @UseFilters(new Swallow())
      async on(@Payload() order: Order) {
        if (order.id === 1) throw new DomainException('CARD_DECLINED', 'No', { status: 402 });
        if (order.id === 2) order.missing.field = 1;
        if (order.id === 3) await createFetch()(api.url, { method: 'POST' });
        if (order.id === 5) throw refused();
        handled.push(order.id);
      }
    }
    const deserializer = {
      deserialize(value) {
        if ((value.value ?? value) === '<order>') throw new SyntaxError('Not JSON');
        return value.topic ? { pattern: value.topic, data: value.value } : value;
      },
    };
    const resilience = { validation: true, errors: { onError: ({ requestId }) => told.push(requestId) } };
    await startMicroservice(source.transport({ deserializer }), { controllers: [Events], resilience });
    for (const id of [1, 2, 3, 4, 'x']) await source.send({ id }, { 'x-request-id': `r-${id}` });
    await source.sendRaw('<order>', { 'x-request-id': 'r-raw' });
    await source.send({ id: 6 });

    const letters = await lettersOf(source, 6);
    await until(() => handled.length > 0 && told.length >= 6);
    const facts = letters.map(({ headers }) =>
      ['x-request-id', 'x-breakwater-reason', 'x-breakwater-code'].map((name) => headers[name]).join(' '),
    );
    expect(facts.toSorted()).toEqual([
      'r-1 permanent CARD_DECLINED',
      'r-2 permanent INTERNAL_ERROR',
      'r-3 in-doubt SERVICE_UNAVAILABLE',
      'r-4 permanent FORBIDDEN',
      'r-raw unreadable INTERNAL_ERROR',
      'r-x permanent VALIDATION_ERROR',
    ]);
    expect(letters.map(({ body }) => body)).toContain('<order>');
    expect([handled, api.calls, told.toSorted()]).toEqual([
      [6],
      1,
      ['r-1', 'r-2', 'r-3', 'r-4', 'r-raw', 'r-x'],
    ]);
  });

  it('does not repeat a write before a failure, and gives up after retry.for', async () => {
    const [source, api] = [await open(), await startServer()];
    const handle = async ({ writes }) => {
      if (writes) await fetch(api.url, { method: 'POST' });
      throw refused();
    };
    await consuming(source, [[[Consumer({ retry: { delay: 20, for: 200 } })], handle]]);
    await source.send({ writes: true });
    await source.send({ writes: false });
    const reasons = (await lettersOf(source, 2)).map(({ headers }) => headers['x-breakwater-reason']);
    expect([reasons.toSorted(), api.calls]).toEqual([['in-doubt', 'out-of-time'], 1]);
  });

  it.each([undefined, null])('does not repeat a write before a rejection with %s', async (reason) => {
    const [source, api] = [await open(), await startServer()];
    const handle = () => fetch(api.url, { method: 'POST' }).then(() => Promise.reject(reason));
    await consuming(source, [[[Consumer(QUICK)], handle]]);
    await source.send({});
    const [{ headers }] = await lettersOf(source, 1);
    expect([headers['x-breakwater-reason'], api.calls]).toEqual(['in-doubt', 1]);
  });

  it('runs again only the handler that failed, with the same payload and request id', async () => {
    const [source, runs, ids] = [await open(), [], new Set()];
    const note = (name, failures) => (order) => {
      runs.push(`${name} ${order.items}`);
      ids.add(currentRequestId());
      if (failures-- <= 0) return;
      order.items.pop();
      throw refused();
    };
    // Long enough for Kafka to pause the partition, and deliver the event again.
    await consuming(source, [
      [[Consumer()], note('mail', 0)],
      [[Consumer({ retry: { delay: 900 } })], note('ship', 2)],
    ]);
    await source.send({ items: [1, 2] });
    await until(() => runs.length >= 4);
    await sleep(200);
    expect([runs, ids.size]).toEqual([['mail 1,2', 'ship 1,2', 'ship 1,2', 'ship 1,2'], 1]);
  });

  it('sends the same key on each try of an idempotent handler, and another for the next event', async () => {
    const [source, api] = [await open(), await startServer()];
    api.always(() => (api.calls < 3 ? { delayMs: 1_000 } : 'healthy'));
    const charge = () => createFetch({ idempotencyKey: true })(api.url, { method: 'POST' });
    await consuming(source, [
      [[Consumer(QUICK), Retry({ idempotent: true, maxAttempts: 1 }), Timeout(400)], charge],
    ]);
    await source.send({});
    await until(() => api.calls >= 3);
    await source.send({});
    await until(() => api.calls >= 4);
    const keys = api.requests.map(({ headers }) => headers['idempotency-key']);
    expect([new Set(keys.slice(0, 3)).size, new Set(keys).size]).toEqual([1, 2]);
  });

  it('with @Idempotent, runs a message that was sent twice once, and tries again one that did nothing', async () => {
    const [source, runs] = [await open(), []];
    const handle = async ({ id }) => {
      if (runs.push(id) === 1) throw refused();
      await sleep(100);
    };
    await consuming(source, [[[Idempotent(), Consumer(QUICK)], handle]], { idempotency: { volatile: true } });
    for (const id of [1, 1]) await source.send({ id }, { 'idempotency-key': 'one' });
    await until(() => runs.length >= 2);
    await sleep(1_500);
    expect([runs, await source.deadLetters()]).toEqual([[1, 1], []]);
  });

  it('finishes a running event as it closes, and leaves a waiting one to the next consumer', async () => {
    const [source, slow, runs] = [await open(), gate(), []];
    const handle = async ({ id }) => {
      runs.push(id);
      if (id === 2) throw refused();
      await slow.promise;
      runs.push('finished');
    };
    const first = await consuming(source, [[[Consumer(QUICK)], handle]]);
    for (const id of [1, 2]) await source.send({ id });
    await until(() => runs.includes(1));
    const closed = first.close();
    await sleep(100);
    slow.open();
    await closed;

    const later = [];
    await consuming(source, [[[Consumer()], ({ id }) => later.push(id)]]);
    await until(() => later.length > 0);
    expect([runs.includes('finished'), later, await source.deadLetters()]).toEqual([true, [2], []]);
  });

  it("tries again after a failure in the app's own interceptor, which runs on each try", async () => {
    const [source, seen] = [await open(), []];
    const interceptor = {
      intercept: (_context, next) =>
        seen.push('interceptor') === 1 ? Promise.reject(refused()) : next.handle(),
    };
    await consuming(source, [
      [[Consumer(QUICK), UseInterceptors(interceptor)], () => of(1).pipe(tap(() => seen.push('handler')))],
    ]);
    await source.send({});
    await until(() => seen.includes('handler'));
    expect(seen).toEqual(['interceptor', 'interceptor', 'handler']);
  });

  it('slows down when every event fails', async () => {
    const source = await open();
    const { service } = await consuming(source, [[[Consumer()], () => null.field]], {}, { prefetchCount: 1 });
    for (let id = 0; id < 40; id++) await source.send({ id });
    await lettersOf(source, 12);
    await sleep(1_000);
    expect(service.get(ResilienceService).snapshot().consumers[0].dead).toBeLessThan(22);
  });
}

describeWithRabbitmq('on RabbitMQ', () => {
  let broker;
  beforeAll(async () => void (broker = await startRabbitmq()));
  afterAll(() => broker.stop());
  itKeepsItsPromises(() => rabbitmqSource(broker.url));
});

describeWithKafka('on Kafka', () => {
  let broker;
  beforeAll(async () => void (broker = await startKafka()));
  afterAll(() => broker.stop());
  itKeepsItsPromises(() => kafkaSource(broker.port));
});
