import { afterAll, beforeAll, expect, it, jest } from '@jest/globals';
import { Consumer, ResilienceService, Timeout } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { describeWithKafka, startKafka } from '../../../../libs/test-kit/src/brokers.js';
import { consuming, kafkaSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, refused, sleep, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';

describeWithKafka('on Kafka', () => {
  let broker;
  beforeAll(async () => void (broker = await startKafka()));
  afterAll(() => broker.stop());
  const open = () => kafkaSource(broker.port);

  it('with no @Consumer, each delivery of a charge that times out has the same key', async () => {
    const [source, api] = [await open(), await startServer()];
    api.always(() => (api.calls < 3 ? { delayMs: 1_500 } : 'healthy'));
    const charge = () => createFetch({ idempotencyKey: true })(api.url, { method: 'POST' });
    // Otherwise kafkajs skips an event that is sent before it has looked up the latest offset.
    await consuming(source, [[[Timeout('1s')], charge]], {}, { subscribe: { fromBeginning: true } });
    await source.send({ id: 1 });
    await until(() => api.calls >= 3);
    expect(new Set(api.requests.map(({ headers }) => headers['idempotency-key'])).size).toBe(1);
  });

  it('keeps its place in the group through a handler that outlasts the session, also with no autoCommit', async () => {
    const [source, runs] = [await open(), []];
    const handlers = [[[Consumer()], ({ id }) => (runs.push(id), sleep(id === 1 ? 4_500 : 0))]];
    const first = await consuming(source, handlers, {}, { run: { autoCommit: false } });
    await source.send({ id: 1 });
    await until(() => runs.length > 0);
    await first.close();
    await consuming(source, handlers);
    await source.send({ id: 2 });
    await until(() => runs.includes(2));
    expect(runs).toEqual([1, 2]);
  });

  it('keeps a half-handled event as it closes, and its way back reaches only what is left to do', async () => {
    const [source, mail, ship, otherGroup] = [await open(), jest.fn(), jest.fn(), jest.fn()];
    const first = await consuming(source, [
      [[Consumer()], mail],
      [[Consumer({ retry: { delay: '1m' } })], () => Promise.reject(refused())],
    ]);
    await source.send({});
    await until(() => first.service.get(ResilienceService).snapshot().consumers[0].retried > 0);
    await first.close();
    await until(async () => (await source.deadLetters()).length > 0);

    await Promise.all([
      consuming(source, [
        [[Consumer()], mail],
        [[Consumer()], ship],
      ]),
      consuming(
        source,
        [[[Consumer()], otherGroup]],
        {},
        { postfixId: '-other', subscribe: { fromBeginning: true } },
      ),
    ]);
    afterTest(await fromManual('durable-work/kafka.md', 'sendBackToTopic')(source.kafka, source.name));
    await until(() => ship.mock.calls.length > 0);
    await sleep(500);
    expect([mail, ship, otherGroup].map(({ mock }) => mock.calls.length)).toEqual([1, 1, 1]);
  });
});
