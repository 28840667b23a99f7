import {
  ClientProxyFactory,
  ServerMqtt,
  ServerNats,
  ServerRedis,
  ServerRMQ,
  ServerTCP,
  Transport,
} from '@nestjs/microservices';
import amqplib from 'amqplib';
import kafkajs from 'kafkajs';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../servers/src/free-port.js';
import { RedisServer } from '../servers/src/redis-server.js';
import { startKafka, startNats, startRabbitmq } from '../test-kit/src/brokers.js';
import { until } from '../test-kit/src/fixtures.js';

const host = '127.0.0.1';
const TRANSPORTS = {
  TCP: [ServerTCP, (port) => ({ host, port })],
  RMQ: [ServerRMQ, (port) => ({ urls: [`amqp://${host}:${port}`], queue: 'nest' })],
  NATS: [ServerNats, (port) => ({ servers: [`nats://${host}:${port}`] })],
  REDIS: [ServerRedis, (port) => ({ host, port })],
  MQTT: [ServerMqtt, (port) => ({ url: `mqtt://${host}:${port}` })],
};

/** Nest's own server and client of one transport. */
async function nestClients(name, port, deadPort, atEnd) {
  const [Server, optionsFor] = TRANSPORTS[name];
  const [server, received] = [new Server(optionsFor(port)), []];
  server.addHandler('event', async (id) => void received.push(id), true);
  server.addHandler('message', async (id) => received.push(id));
  await new Promise((resolve) => void server.listen(resolve));
  const clientOf = (to) => ClientProxyFactory.create({ transport: Transport[name], options: optionsFor(to) });
  const client = clientOf(port);
  atEnd(() => server.close());
  atEnd(() => client.close());
  await until(() => lastValueFrom(client.send('message', 'ready')).catch(() => false));
  const refused = async () => {
    const down = clientOf(deadPort);
    try {
      await lastValueFrom(down.send('message', 'never'));
    } finally {
      void Promise.resolve(down.close()).catch(() => undefined);
    }
  };
  return {
    [`ClientProxy.emit over ${name}`]: {
      write: (id) => lastValueFrom(client.emit('event', id), { defaultValue: 0 }),
      arrived: () => received,
      held: [client],
    },
    [`ClientProxy.send over ${name}`]: {
      write: (id) => lastValueFrom(client.send('message', id)),
      arrived: () => received,
      refused,
    },
  };
}

async function amqplibClient({ url }, deadPort, atEnd) {
  const [connection, received] = [await amqplib.connect(url), []];
  atEnd(() => connection.close());
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('marks');
  await channel.consume('marks', ({ content }) => received.push(String(content)), { noAck: true });
  return {
    write: (id) => new Promise((resolve) => channel.sendToQueue('marks', Buffer.from(id), {}, resolve)),
    arrived: () => received,
    refused: () => amqplib.connect(`amqp://${host}:${deadPort}`),
  };
}

async function kafkaClients({ port }, deadPort, atEnd) {
  const optionsFor = (to, retry) => ({
    brokers: [`${host}:${to}`],
    logLevel: kafkajs.logLevel.NOTHING,
    retry,
  });
  const producerOptions = { createPartitioner: kafkajs.Partitioners.DefaultPartitioner };
  const [kafka, received] = [new kafkajs.Kafka(optionsFor(port)), []];
  const [producer, consumer] = [
    kafka.producer(producerOptions),
    kafka.consumer({ groupId: 'marks', maxWaitTimeInMs: 50 }),
  ];
  const proxy = ClientProxyFactory.create({
    transport: Transport.KAFKA,
    options: {
      client: { ...optionsFor(port), logCreator: () => () => undefined },
      producer: producerOptions,
      producerOnlyMode: true,
    },
  });
  atEnd(() => Promise.all([producer.disconnect(), consumer.disconnect(), proxy.close()]));
  const write = (value) => producer.send({ topic: 'marks', messages: [{ value }] });
  await Promise.all([producer.connect().then(() => write('ready')), consumer.connect(), proxy.connect()]);
  await consumer.subscribe({ topic: 'marks', fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => void received.push(String(message.value)) });
  await until(() => received.length > 0);
  return {
    kafkajs: {
      write,
      arrived: () => received,
      held: [producer],
      refused: () =>
        new kafkajs.Kafka(optionsFor(deadPort, { retries: 0 })).producer(producerOptions).connect(),
    },
    'ClientProxy.emit over KAFKA': {
      write: (id) => lastValueFrom(proxy.emit('marks', id)),
      arrived: () => received,
    },
  };
}

export const brokerClients = {
  names: [
    ...Object.keys(TRANSPORTS).flatMap((name) => [
      `ClientProxy.emit over ${name}`,
      `ClientProxy.send over ${name}`,
    ]),
    'ClientProxy.emit over KAFKA',
    'amqplib',
    'kafkajs',
  ],
  async start(atEnd, { deadPort, mqtt }) {
    const [rabbitmq, nats, redis, kafka] = await Promise.all([
      startRabbitmq(),
      startNats(),
      RedisServer.start(),
      startKafka(),
    ]);
    atEnd(() => Promise.all([rabbitmq, nats, redis, kafka].map((server) => server.stop())));
    const ports = {
      TCP: await freePort(),
      RMQ: rabbitmq.port,
      NATS: nats.port,
      REDIS: redis.port,
      MQTT: mqtt.port,
    };
    const clients = {
      amqplib: await amqplibClient(rabbitmq, deadPort, atEnd),
      ...(await kafkaClients(kafka, deadPort, atEnd)),
    };
    for (const [name, port] of Object.entries(ports))
      Object.assign(clients, await nestClients(name, port, deadPort, atEnd));
    return clients;
  },
};
