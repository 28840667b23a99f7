// What real clients throw when their server is gone, busy or has nobody to ask.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, it } from '@jest/globals';
import { ClientProxyFactory, ServerTCP, Transport } from '@nestjs/microservices';
import kafkajs from 'kafkajs';
import { MongoClient } from 'mongodb';
import { lastValueFrom } from 'rxjs';
import tedious from 'tedious';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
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
import { afterTest, failureOf, sleep } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMongodb, startMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis } from '../../../../libs/test-kit/src/redis.js';
import { classify, failureContext, Retry, Timeout } from '../../../module/src/index.js';

const host = '127.0.0.1';

class Guards {
  @Retry({ delay: 1 }) @Timeout('10s') async retry(work) {
    return work();
  }
}

async function startTcp() {
  const port = await freePort();
  const server = new ServerTCP({ host, port });
  await new Promise((resolve) => server.listen(resolve));
  return { port, stop: async () => server.close() };
}

const KAFKA = {
  logLevel: kafkajs.logLevel.NOTHING,
  logCreator: () => () => undefined,
  retry: { retries: 1, initialRetryTime: 5 },
};
const TRANSPORTS = [
  ['TCP', (_title, tests) => tests(), startTcp, (port) => ({ host, port })],
  ['RMQ', describeWithRabbitmq, startRabbitmq, (port) => ({ urls: [`amqp://${host}:${port}`], queue: 'q' })],
  ['NATS', describeWithNats, startNats, (port) => ({ servers: [`nats://${host}:${port}`] })],
  ['REDIS', describeWithRedis, () => RedisServer.start(), (port) => ({ host, port })],
  ['MQTT', describeWithMqtt, startMqtt, (port) => ({ url: `mqtt://${host}:${port}` })],
  [
    'KAFKA',
    describeWithKafka,
    startKafka,
    (port) => ({ client: { ...KAFKA, brokers: [`${host}:${port}`] }, producerOnlyMode: true }),
  ],
];

async function startClients(name, options) {
  const [used, unused] = [1, 2].map(() => ClientProxyFactory.create({ transport: Transport[name], options }));
  const { app, logs } = await startContext({
    providers: [Guards, { provide: 'clients', useValue: { used, unused } }],
  });
  afterTest(() => Promise.race([sleep(500), Promise.allSettled([used.close(), unused.close()])]));
  const outcomeOf = async (send) => {
    let attempts = 0;
    const error = await failureOf(app.get(Guards).retry(() => (attempts++, lastValueFrom(send()))));
    const { decision } = classify(error);
    return { decision, attempts, warnings: logs.warnings.filter((line) => line.includes('not retried')) };
  };
  return { used, unused, outcomeOf };
}

const RETRIED = { decision: 'RETRYABLE', attempts: 3, warnings: [] };

for (const [name, describeWith, start, optionsFor] of TRANSPORTS)
  describeWith(`with the server of ${name} stopped`, () => {
    it(`a ${name} event is retried, whether or not its client had connected`, async () => {
      const server = await start();
      afterTest(() => server.stop());
      const { used, unused, outcomeOf } = await startClients(name, optionsFor(server.port));
      await used.connect();
      if (name === 'TCP') used.close();
      await server.stop();
      await sleep(300);
      for (const client of [used, unused])
        expect(await outcomeOf(() => client.emit('event', 1))).toEqual(RETRIED);
    });

    if (name !== 'NATS') return;
    it('a message with no subscriber is retried', async () => {
      const server = await start();
      afterTest(() => server.stop());
      const { used, outcomeOf } = await startClients(name, optionsFor(server.port));
      expect(await outcomeOf(() => used.send('nobody', 1))).toEqual(RETRIED);
    });
  });

const NOT_SENT = { decision: 'RETRYABLE', delivery: 'not-sent' };

it("kafkajs's refused connection was not sent, unless an earlier try of its own may have been", async () => {
  const brokers = [`${host}:${await freePort()}`];
  const verdictAfter = async (retries) =>
    classify(
      await failureOf(
        new kafkajs.Kafka({ ...KAFKA, brokers, retry: { ...KAFKA.retry, retries } }).admin().connect(),
      ),
    );
  expect([await verdictAfter(0), await verdictAfter(1)]).toMatchObject([
    NOT_SENT,
    { ...NOT_SENT, delivery: 'unknown' },
  ]);
});

describeWithMongodb('MongoDB', () => {
  it('a write that timed out in the pool was not sent, and is retried', async () => {
    const server = await startMongodb();
    afterTest(() => server.stop());
    const client = await new MongoClient(server.url, { maxPoolSize: 1, waitQueueTimeoutMS: 300 }).connect();
    afterTest(() => client.close());
    const [{ app }, marks] = [await startContext({ providers: [Guards] }), client.db().collection('marks')];
    await marks.findOne();
    const busy = client.db('admin').command({ sleep: 1, millis: 2_500, lock: 'none' });
    const error = await failureOf(app.get(Guards).retry(() => marks.insertOne({})));
    await busy;
    expect([classify(error), failureContext(error).attempts, await marks.countDocuments()]).toMatchObject([
      NOT_SENT,
      3,
      0,
    ]);
  });
});

/** Speaks enough of SQL Server's protocol to refuse a login with this number. */
async function refusingLogin(number, message) {
  const packet = (body) => Buffer.concat([Buffer.from([4, 1, 0, body.length + 8, 0, 0, 1, 0]), body]);
  const prelogin = Buffer.from('0000' + '0b0006' + '0100110001' + 'ff' + '100000000000' + '02', 'hex');
  const words = Buffer.from(message, 'utf16le').toString('hex');
  const error = Buffer.from(`aa00000000000001140000${words}000001000000fd02000000${'00'.repeat(8)}`, 'hex');
  error.writeUInt16LE(14 + message.length * 2, 1);
  error.writeUInt32LE(number, 3);
  error.writeUInt16LE(message.length, 9);
  const server = createServer((socket) =>
    socket
      .on('error', () => undefined)
      .on('data', ([type]) => socket.write(packet(type === 0x12 ? prelogin : error))),
  );
  await once(server.listen(0, host), 'listening');
  afterTest(() => server.close());
  const connection = new tedious.Connection({
    server: host,
    authentication: { type: 'default', options: { userName: 'app', password: 'none' } },
    options: { port: server.address().port, encrypt: false, maxRetriesOnTransientErrors: 0 },
  });
  afterTest(() => connection.close());
  return new Promise((resolve) => connection.connect(resolve));
}

it("Azure SQL's 40613 at login is transient, and a wrong password is not", async () => {
  expect([
    classify(await refusingLogin(40_613, "Database 'a' on server 'b' is not currently available.")),
    classify(await refusingLogin(18_456, 'Login failed.')),
  ]).toMatchObject([NOT_SENT, { decision: 'NON_RETRYABLE', delivery: 'rejected' }]);
});
