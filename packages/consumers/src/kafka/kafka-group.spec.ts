import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Consumer, ResilienceService } from 'nestjs-breakwater';
import { ConsumerHealthIndicator } from 'nestjs-breakwater/terminus';
import { describeWithKafka, startKafka } from '../../../../libs/test-kit/src/brokers.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { consuming, controllerFor, kafkaSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, gate, refused, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { KAFKA_ERRORS, KafkaProxy, socketsThrough } from '../../../../libs/test-kit/src/kafka-proxy.js';
import { startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';

/** The mock cluster gives each topic four. */
const PARTITIONS = [0, 1, 2, 3];
const LONG_WAIT = { retry: { delay: '1m' } };

const snapshotOf = ({ service }) => service.get(ResilienceService).snapshot().consumers[0];
const kafkajsConsumerOf = ({ service }) => service.unwrap()[1];
const tellingOf = (told) => ({ errors: { onError: (report) => told.push(report) } });

describeWithKafka('a consumer group on Kafka', () => {
  let broker;
  beforeAll(async () => void (broker = await startKafka()));
  afterAll(() => broker.stop());

  async function open() {
    const source = await kafkaSource(broker.port);
    const producer = source.kafka.producer();
    await producer.connect();
    afterTest(() => producer.disconnect());
    const sendTo = (partition, events, topic = source.name, headers = {}) =>
      producer.send({
        topic,
        messages: events.map((event) => ({ partition, headers, value: JSON.stringify(event) })),
      });
    return { ...source, sendTo };
  }

  async function startProxy() {
    const proxy = await KafkaProxy.start(broker.port);
    afterTest(() => proxy.stop());
    return proxy;
  }

  const through = (proxy, client = {}) => ({
    client: { brokers: [`127.0.0.1:${broker.port}`], socketFactory: socketsThrough(proxy.port), ...client },
  });

  it('loses nothing at the restart of a new group, and still begins at the end of the topic', async () => {
    const [source, handled] = [await open(), []];
    await source.sendTo(0, [{ id: 'before the group' }]);
    const first = await consuming(source, [[[Consumer(LONG_WAIT)], () => Promise.reject(refused())]]);
    await source.sendTo(0, [{ id: 1 }, { id: 2 }, { id: 3 }]);
    await until(() => snapshotOf(first).retried > 0);
    await first.close();
    await source.sendTo(1, [{ id: 4 }]);

    await consuming(source, [[[Consumer()], ({ id }) => handled.push(id)]]);
    await until(() => handled.length >= 4);
    expect(handled.toSorted()).toEqual([1, 2, 3, 4]);
  });

  it('does not run a handler that succeeded again when a second process takes the partition', async () => {
    const [source, mailed, shipped] = [await open(), [], []];
    let isDown = true;
    const handlersOf = (process) => [
      [[Consumer()], ({ id }) => mailed.push(id)],
      [
        [Consumer({ retry: { delay: 500, maxDelay: 500 } })],
        ({ id }) => (isDown ? Promise.reject(refused()) : shipped.push({ id, process })),
      ],
    ];
    const options = through(await startProxy());
    const first = await consuming(source, handlersOf('first'), {}, options);
    for (const id of PARTITIONS) await source.sendTo(id, [{ id }]);
    await until(() => mailed.length >= 4 && snapshotOf(first).retried >= 8);
    const second = await consuming(source, handlersOf('second'), {}, options);
    await until(() => snapshotOf(second).retried > 0);
    isDown = false;

    await until(() => shipped.length >= 4);
    expect([mailed.toSorted(), shipped.map(({ id }) => id).toSorted()]).toEqual([PARTITIONS, PARTITIONS]);
    expect(shipped.map(({ process }) => process)).toContain('second');
  });

  it('lets a running event end before it joins again, and does not repeat it when its commit is refused', async () => {
    const [source, slow, seen] = [await open(), gate(), []];
    const handle = async ({ id }) => {
      seen.push(`began ${id}`);
      if (id === 1) await slow.promise;
      seen.push(`ended ${id}`);
    };
    const app = await consuming(source, [[[Consumer()], handle]]);
    const consumer = kafkajsConsumerOf(app);
    let [endedAt, joinSentAt] = [Infinity, 0];
    consumer.on(consumer.events.REBALANCING, () =>
      sleep(200).then(() => ((endedAt = Math.min(endedAt, Date.now())), slow.open())),
    );
    consumer.on(
      consumer.events.REQUEST,
      ({ payload }) => payload.apiName === 'JoinGroup' && (joinSentAt ||= payload.sentAt),
    );
    await source.sendTo(0, [{ id: 1 }]);
    await until(() => seen.length > 0);

    // This member takes nothing, and the mock cluster refuses each commit during the rebalance.
    const bystander = source.kafka.consumer({
      ...source.transport().options.consumer,
      groupId: `${source.name}-server`,
    });
    afterTest(() => bystander.disconnect());
    await bystander.run({ eachMessage: async () => undefined });
    await bystander.disconnect();
    await source.sendTo(0, [{ id: 2 }]);
    await until(() => seen.includes('ended 2'));
    expect(seen).toEqual(['began 1', 'ended 1', 'began 2', 'ended 2']);
    expect(joinSentAt).toBeGreaterThanOrEqual(endedAt);
  });

  it("leaves a plain handler's offsets and pauses to the app, and follows a seek", async () => {
    const [source, plain, handled] = [await open(), [], []];
    const topic = `${source.name}-plain`;
    const pausing = ({ id }, context) => {
      plain.push(id);
      if (id === 1) context.getConsumer().pause([{ topic }]);
    };
    const app = await startMicroservice(
      source.transport({ run: { autoCommit: false }, subscribe: { fromBeginning: true } }),
      {
        controllers: [
          controllerFor(source.name, [[Consumer()], ({ id }) => handled.push(id)]),
          controllerFor(topic, [[], pausing]),
        ],
      },
    );
    const admin = source.kafka.admin();
    afterTest(() => admin.disconnect());
    await admin.connect();
    const committed = async (name) => {
      const [{ partitions }] = await admin.fetchOffsets({ groupId: `${source.name}-server`, topics: [name] });
      return partitions.find(({ partition }) => partition === 0).offset;
    };
    await source.sendTo(0, [{ id: 1 }, { id: 2 }], topic);
    await until(() => plain.length > 0);
    await source.sendTo(0, [{ id: 3 }]);
    await until(async () => (await committed(source.name)) === '1');
    expect([plain, await committed(topic)]).toEqual([[1], '-1']);

    kafkajsConsumerOf(app).resume([{ topic }]);
    kafkajsConsumerOf(app).seek({ topic: source.name, partition: 0, offset: '0' });
    await until(() => plain.length >= 2 && handled.length >= 2);
    expect([plain, handled, await committed(topic)]).toEqual([[1, 2], [3, 3], '-1']);
  });

  it('says that it has stopped when a batch is in a compression that kafkajs lacks', async () => {
    const [source, told] = [await open(), []];
    const app = await consuming(source, [[[Consumer()], () => undefined]], tellingOf(told));
    const health = new ConsumerHealthIndicator(app.service.get(ResilienceService));
    expect(health.check().consumers.status).toBe('up');
    execFileSync('kcat', ['-b', `127.0.0.1:${broker.port}`, '-P', '-z', 'snappy', '-t', source.name], {
      input: JSON.stringify({ text: 'a'.repeat(2_000) }),
    });

    await until(() => told.length > 0);
    expect(snapshotOf(app).stopped).toMatch(/Snappy/);
    expect([told.length, health.check().consumers.status]).toEqual([1, 'down']);
  });

  it('goes on with one partition while the others hang, wait, or cannot store a dead letter', async () => {
    const [source, told, runs, hanging] = [await open(), [], [], gate()];
    const proxy = await startProxy();
    proxy.refuse = () => KAFKA_ERRORS.notAuthorized;
    const handle = async ({ id }) => {
      runs.push(id);
      if (id === 'hangs') await hanging.promise;
      if (id === 'waits') throw refused();
      if (id === 'poison') throw new TypeError('A bug');
    };
    const options = { ...through(proxy), parser: { maxMessageSize: 50_000 } };
    const app = await consuming(source, [[[Consumer(LONG_WAIT)], handle]], tellingOf(told), options);
    afterTest(() => hanging.open());
    await source.sendTo(0, [{ id: 'hangs' }, { id: 'after hangs' }]);
    await source.sendTo(1, [{ id: 'waits' }, { id: 'after waits' }]);
    await source.sendTo(2, [{ id: 'poison' }, { id: 'after poison' }]);
    await until(() => told.length >= 2 && runs.length >= 3);
    await source.sendTo(3, [{ id: 'healthy' }]);
    await until(() => runs.includes('healthy'));
    expect(runs.toSorted()).toEqual(['hangs', 'healthy', 'poison', 'waits']);
    expect(told.map(({ error }) => error.code)).toContain('DEAD_LETTER_NOT_STORED');

    // Nest's parser refuses this event, and its dead letter fits only when compressed.
    proxy.refuse = (_topic, bytes) => (bytes > 10_000 ? KAFKA_ERRORS.messageTooLarge : undefined);
    const large = { id: 'large', text: 'a'.repeat(100_000) };
    await source.sendTo(3, [large]);
    hanging.open();
    await until(async () => (await source.deadLetters()).length >= 2 && runs.length >= 6);
    const letters = (await source.deadLetters()).map(({ body, headers }) => [
      headers['x-breakwater-reason'],
      JSON.parse(body),
    ]);
    expect(Object.fromEntries(letters)).toEqual({ permanent: { id: 'poison' }, unreadable: large });
    expect([runs.slice(4).toSorted(), snapshotOf(app).stopped]).toEqual([
      ['after hangs', 'after poison'],
      undefined,
    ]);
  });

  it("gives a dead letter to other groups' readers of any topic but its own", async () => {
    const [source, seen] = [await open(), []];
    const [dead, next] = [`${source.name}.dead`, `${source.name}-next`];
    const note = (reader) => [[Consumer()], ({ id }) => seen.push(`${reader} ${id}`)];
    const passOn = (order, context) => source.sendTo(0, [order], next, context.getMessage().headers);
    await Promise.all([
      consuming(source, [note('first'), [[Consumer()], ({ id }) => id === 1 && null.field]]),
      startMicroservice(source.transport({ postfixId: '-alerts' }), {
        controllers: [
          controllerFor(dead, note('alerts'), [[Consumer()], passOn]),
          controllerFor(next, note('next')),
        ],
      }),
    ]);
    await source.sendTo(0, [{ id: 1 }]);
    // A letter of 0.3.0 does not name its topic.
    const old = { 'x-breakwater-format': '1', 'x-breakwater-group': 'billing' };
    await source.sendTo(0, [{ id: 2 }], dead, old);
    await until(() => seen.includes('next 1') && seen.includes('alerts 2'));
    expect(seen.toSorted()).toEqual(['alerts 1', 'alerts 2', 'first 1', 'next 1']);
  });

  it('replaces connections that have gone silent, and handles each event once', async () => {
    const [source, runs] = [await open(), []];
    const proxy = await CuttingProxy.start(broker.port);
    afterTest(() => proxy.stop());
    const handle = ({ id }) => {
      runs.push(id);
      if (id === 2) proxy.silence();
      if (id < 3) throw new TypeError('A bug');
    };
    const app = await consuming(
      source,
      [[[Consumer()], handle]],
      {},
      through(proxy, { requestTimeout: 500 }),
    );
    await source.sendTo(0, [{ id: 1 }, { id: 2 }]);
    await until(() => snapshotOf(app).dead >= 2);
    await source.sendTo(0, [{ id: 3 }]);
    await until(() => runs.includes(3));
    expect(runs).toEqual([1, 2, 3]);
  });
});
