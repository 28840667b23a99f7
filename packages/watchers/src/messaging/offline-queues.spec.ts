// A client that is offline keeps what it is given, and sends it when it is back.
import { expect, it } from '@jest/globals';
import * as nats3 from '@nats-io/transport-node';
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import amqpManager from 'amqp-connection-manager';
import { Cluster, Redis } from 'ioredis';
import kafkajs from 'kafkajs';
import mqtt from 'mqtt';
import nats2 from 'nats';
import { createClient } from 'redis';
import { lastValueFrom, timeout } from 'rxjs';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import {
  describeWithKafka,
  describeWithMqtt,
  describeWithNats,
  describeWithRabbitmq,
  startKafka,
  startMqtt,
  startNats,
  startRabbitmq,
} from '../../../../libs/test-kit/src/brokers.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { rabbitmqSource } from '../../../../libs/test-kit/src/event-brokers.js';
import { afterTest, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { socketsThrough } from '../../../../libs/test-kit/src/kafka-proxy.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  connect,
  describeWithRedis,
  startClusterOfOne,
  startRedis,
} from '../../../../libs/test-kit/src/redis.js';
import { REPEATERS } from '../../../../libs/test-kit/src/repeaters.js';

const host = '127.0.0.1';
const ignore = () => undefined;
const startRetry = REPEATERS['a bare @Retry'];

/** The way to a server, which can go down and come back. */
async function linkTo(server) {
  const [proxy, deadPort] = [await CuttingProxy.start(server.port), await freePort()];
  afterTest(() => proxy.stop());
  return {
    port: proxy.port,
    down: () => (proxy.switchTo(deadPort), proxy.dropConnections()),
    up: () => proxy.switchTo(server.port),
  };
}

async function started(start) {
  const server = await start();
  afterTest(() => server.stop());
  return server;
}

/** `once` would reject at the client's connection errors. */
const event = (client, name) => new Promise((resolve) => client.once(name, resolve));

/** Hands the message over without awaiting it, and then fails in a way that did nothing. */
const sendAndFail = (send) => async () => {
  Promise.resolve(send()).catch(ignore);
  throw refused();
};

describeWithRedis('Redis', () => {
  async function offlineIoredis(options) {
    const server = await startRedis();
    const link = await linkTo(server);
    const client = new Redis({ host, port: link.port, ...options }).on('error', ignore);
    afterTest(() => client.disconnect());
    await event(client, 'ready');
    link.down();
    await event(client, 'close');
    const total = async () => {
      link.up();
      await until(() => client.ping().catch(ignore));
      return connect(server).get('total');
    };
    return { client, total };
  }

  const incrBy = (client) => client.incrby('total', 10);
  const orFirstError = ([[error]]) => Promise.reject(error);

  it.each([
    ['an INCRBY', {}, incrBy],
    ['an auto-pipelined INCRBY', { enableAutoPipelining: true }, incrBy],
    ['a pipeline', {}, (client) => incrBy(client.pipeline()).exec().then(orFirstError)],
    ['a MULTI', {}, (client) => incrBy(client.multi()).exec()],
    ['a script', {}, (client) => client.eval("return redis.call('incrby', KEYS[1], 10)", 1, 'total')],
  ])('ioredis: %s that times out in the offline queue is made once', async (_, options, write) => {
    const retry = await startRetry();
    const { client, total } = await offlineIoredis({ commandTimeout: 100, ...options });
    expect([await retry(() => write(client)), await total()]).toEqual([1, '10']);
  });

  it("ioredis: an INCRBY that times out in the queue of a cluster's node is made once", async () => {
    const [retry, server] = [await startRetry(), await started(startClusterOfOne)];
    const link = await linkTo(server);
    const client = new Cluster([{ host, port: server.port }], {
      natMap: { [`${host}:${server.port}`]: { host, port: link.port } },
      redisOptions: { commandTimeout: 500 },
      clusterNodeRetryStrategy: () => 20,
    }).on('error', ignore);
    afterTest(() => client.disconnect());
    await until(() => client.get('total').then(() => true, ignore));
    link.down();
    await event(client.nodes()[0], 'close');
    const runs = await retry(() => incrBy(client));
    link.up();
    expect([runs, await untilAnswered(() => client.get('total'))]).toEqual([1, '10']);
  });

  it.each([
    ['a read that times out', { commandTimeout: 100 }, (client) => client.get('total')],
    ['a write that it drops from its queue', { maxRetriesPerRequest: 0 }, incrBy],
    ['a write that it does not queue', { enableOfflineQueue: false }, incrBy],
  ])('ioredis: %s is retried', async (_, options, send) => {
    const retry = await startRetry();
    const { client, total } = await offlineIoredis(options);
    expect([await retry(() => send(client)), await total()]).toEqual([3, null]);
  });

  async function offlineNodeRedis(options) {
    // With a file to load, the server would at first refuse the queued commands.
    const server = await startRedis('--appendonly', 'no');
    const client = createClient({ url: server.url, ...options }).on('error', ignore);
    await client.connect();
    afterTest(() => client.destroy());
    await server.kill();
    await until(async () => (await event(client, 'error')).code === 'ECONNREFUSED');
    return { client, total: () => server.restart().then(() => untilAnswered(() => client.get('total'))) };
  }

  it('node-redis: an INCRBY that waits in the offline queue is made once', async () => {
    const retry = await startRetry();
    const { client, total } = await offlineNodeRedis({ commandOptions: { timeout: 60_000 } });
    expect([await retry(sendAndFail(() => client.incrBy('total', 10))), await total()]).toEqual([1, '10']);
  });

  it('node-redis: an INCRBY that times out there is dropped', async () => {
    const retry = await startRetry();
    const { client, total } = await offlineNodeRedis({ commandOptions: { timeout: 100 } });
    await retry(() => client.incrBy('total', 10));
    expect(await total()).toBeNull();
  });

  it('node-redis: an INCRBY that it does not queue is retried', async () => {
    const retry = await startRetry();
    const { client, total } = await offlineNodeRedis({ disableOfflineQueue: true });
    expect([await retry(() => client.incrBy('total', 10)), await total()]).toEqual([3, null]);
  });

  it('ClientProxy: an event that waits for the connection, longer than its caller does, arrives once', async () => {
    const [retry, server, arrived] = [await startRetry(), await startRedis(), []];
    await connect(server)
      .on('message', (channel) => arrived.push(channel))
      .subscribe('order', 'last');
    const client = ClientProxyFactory.create({
      transport: Transport.REDIS,
      options: { host, port: server.port },
    });
    await startContext({ providers: [{ provide: 'client', useValue: client }] });
    afterTest(() => client.close());
    server.freeze();
    const runs = await retry(() => lastValueFrom(client.emit('order', 1).pipe(timeout(100))));
    server.thaw();
    await client.connect();
    await lastValueFrom(client.emit('last', 1), { defaultValue: undefined });
    await until(() => arrived.includes('last'));
    expect([runs, arrived]).toEqual([1, ['order', 'last']]);
  });
});

async function untilAnswered(ask) {
  let answer;
  await until(async () => (answer = await ask().catch(ignore)) !== undefined);
  return answer;
}

describeWithRabbitmq('RabbitMQ', () => {
  it('amqp-connection-manager: a message that waits for the connection arrives once', async () => {
    const [retry, server] = [await startRetry(), await started(startRabbitmq)];
    const [link, { name, channel: observer }] = [await linkTo(server), await rabbitmqSource(server.url)];
    link.down();
    const manager = amqpManager.connect(`amqp://${host}:${link.port}`, { reconnectTimeInSeconds: 0.05 });
    afterTest(() => manager.close());
    const channel = manager.createChannel({ json: true });
    const runs = await retry(sendAndFail(() => channel.sendToQueue(name, 'order')));
    link.up();
    await until(() => channel.queueLength() === 0);
    await channel.sendToQueue(name, 'last');
    expect([runs, (await observer.checkQueue(name)).messageCount]).toEqual([1, 2]);
  }, 240_000);
});

describeWithMqtt('MQTT', () => {
  it.each([0, 1])('a message with QoS %i that is published offline arrives once', async (qos) => {
    const [retry, server, arrived] = [await startRetry(), await started(startMqtt), []];
    const link = await linkTo(server);
    const [reader, client] = await Promise.all(
      [server, link].map(({ port }) => mqtt.connectAsync({ host, port, reconnectPeriod: 20 })),
    );
    afterTest(() => Promise.all([reader.endAsync(true), client.endAsync(true)]));
    await reader.on('message', (_topic, body) => arrived.push(String(body))).subscribeAsync('orders');
    link.down();
    await event(client.on('error', ignore), 'close');
    const runs = await retry(sendAndFail(() => client.publish('orders', 'order', { qos })));
    link.up();
    await event(client, 'connect');
    await client.publishAsync('orders', 'last', { qos });
    await until(() => arrived.includes('last') && arrived.includes('order'));
    expect([runs, arrived.toSorted()]).toEqual([1, ['last', 'order']]);
  });
});

describeWithNats('NATS', () => {
  it.each([
    [2, nats2],
    [3, nats3],
  ])('version %i: a message that is published while it reconnects counts as sent', async (_, nats) => {
    const [retry, link] = [await startRetry(), await linkTo(await started(startNats))];
    const client = await nats.connect({ servers: `${host}:${link.port}`, reconnectTimeWait: 50 });
    afterTest(() => client.close());
    const statuses = client.status();
    link.down();
    for await (const { type } of statuses) if (type === 'reconnecting') break;
    expect(await retry(sendAndFail(() => client.publish('orders')))).toBe(1);
  });
});

describeWithKafka('Kafka', () => {
  it('a message that the producer is still trying to send arrives once', async () => {
    const [retry, server] = [await startRetry(), await started(startKafka)];
    const link = await linkTo(server);
    const kafka = new kafkajs.Kafka({
      brokers: [`${host}:${server.port}`],
      socketFactory: socketsThrough(link.port),
      logLevel: kafkajs.logLevel.NOTHING,
      retry: { retries: 1_000, initialRetryTime: 50, maxRetryTime: 50 },
    });
    const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    afterTest(() => producer.disconnect());
    const send = () => producer.send({ topic: 'orders', messages: [{ value: 'order', partition: 0 }] });
    await producer.connect();
    await send();
    link.down();
    const sends = [];
    const runs = await retry(sendAndFail(() => sends.push(send())));
    link.up();
    const offsets = (await Promise.all(sends)).map(([{ baseOffset }]) => baseOffset);
    expect([runs, offsets]).toEqual([1, ['1']]);
  });
});
