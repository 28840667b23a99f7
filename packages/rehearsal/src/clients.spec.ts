import { once } from 'node:events';
import { connect as connectHttp2, createServer as createHttp2Server } from 'node:http2';
import { describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import amqp from 'amqplib';
import { Redis } from 'ioredis';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { MongoClient } from 'mongodb';
import mysql from 'mysql2/promise';
import { rehearse } from 'nestjs-breakwater/testing';
import pg from 'pg';
import { createClient } from 'redis';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../../libs/servers/src/free-port.js';
import {
  describeWithKafka,
  describeWithRabbitmq,
  startKafka,
  startRabbitmq,
} from '../../../libs/test-kit/src/brokers.js';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, sleep, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { grpcClient, startGrpcServer } from '../../../libs/test-kit/src/grpc.js';
import { describeWithMariadb, startMariadb } from '../../../libs/test-kit/src/mariadb.js';
import { describeWithMongodb, startMongodb } from '../../../libs/test-kit/src/mongodb.js';
import { startContext, startMicroservice } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

const quietly = { onProgress: () => undefined };
const ignore = () => undefined;

async function stopping(starting) {
  const server = await starting;
  afterTest(() => server.stop());
  return server;
}

/** Rehearses one write, and gives for each fault whether it was made, and how often the write really arrived. */
async function arrivalsOf(open, kind) {
  const { app, resilience } = await startContext({});
  const { write, count } = await open();
  const counts = [];
  const note = async () => void counts.push(await count());
  const { rows } = await rehearse(app, () => resilience.execute({ timeout: '1m' }, write), {
    ...quietly,
    beforeEach: note,
  });
  await note();
  expect(resilience.dependencies().filter(({ guardedBy }) => guardedBy.length > 0)).toMatchObject([
    { kind, guardedBy: [{ writes: true }] },
  ]);
  expect(rows.map(({ got }) => got).join()).not.toMatch(/not rehearsed|no answer/);
  return { rows, lost: counts.at(-1) - counts.at(-2) };
}

async function expectEachFault(open, kind) {
  const { rows, lost } = await arrivalsOf(open, kind);
  expect(rows.slice(0, 2)).toMatchObject([
    { got: expect.stringMatching(/^threw/), stood: [] },
    { got: 'threw TIMEOUT', stood: [] },
  ]);
  // A client that sends the write again gets a result.
  expect([lost > 0, rows[2].got === 'a result' || rows[2].stood.length === 1]).toEqual([true, true]);
}

describe('each fault is made, and a lost answer follows its work, for', () => {
  it('gRPC', () =>
    expectEachFault(async () => {
      const server = await stopping(startGrpcServer());
      const client = grpcClient(server.port, {
        'grpc.initial_reconnect_backoff_ms': 10,
        'grpc.max_reconnect_backoff_ms': 10,
      });
      afterTest(() => client.close());
      return { write: () => client.call(), count: () => server.received.length };
    }, 'grpc'));

  it('HTTP/2', () =>
    expectEachFault(async () => {
      let arrived = 0;
      const server = createHttp2Server((_request, response) => response.end(String(++arrived))).listen(
        0,
        '127.0.0.1',
      );
      await once(server, 'listening');
      afterTest(() => server.close());
      const write = async () => {
        const session = connectHttp2(`http://127.0.0.1:${server.address().port}`).on('error', ignore);
        afterTest(() => session.destroy());
        await once(session.request({ ':method': 'POST' }).end(), 'response');
      };
      return { write, count: () => arrived };
    }, 'http2'));

  it("Nest's TCP client", () =>
    expectEachFault(async () => {
      let arrived = 0;
      @Controller()
      class Orders {
        @MessagePattern('order') order() {
          return ++arrived;
        }
      }
      const transport = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
      const client = ClientProxyFactory.create(transport);
      afterTest(() => client.close());
      await startMicroservice(transport, {
        controllers: [Orders],
        providers: [{ provide: 'client', useValue: client }],
      });
      return { write: () => lastValueFrom(client.send('order', {})), count: () => arrived };
    }, 'nest-tcp'));

  describeWithRedis('Redis', () => {
    it('node-redis', () =>
      expectEachFault(async () => {
        const client = await createClient({ url: (await startRedis()).url })
          .on('error', ignore)
          .connect();
        afterTest(() => client.destroy());
        return { write: () => client.incr('count'), count: async () => Number(await client.get('count')) };
      }, 'redis'));

    it('ioredis, which sends a command again', async () => {
      const { app, resilience } = await startContext({});
      const redis = new Redis((await startRedis()).url).on('error', ignore);
      afterTest(() => redis.disconnect());
      const increment = () => resilience.execute({ timeout: '1m' }, () => redis.incr('count'));
      const { findings } = await rehearse(app, increment, {
        ...quietly,
        beforeEach: () => redis.del('count'),
      });
      expect([findings, await redis.get('count')]).toMatchObject([
        [{ rule: 'repeated', fault: 'answer lost' }],
        '2',
      ]);
    });
  });

  describeWithMariadb('MariaDB', () => {
    it('mysql2, with a prepared statement', () =>
      expectEachFault(async () => {
        const pool = mysql.createPool({
          host: '127.0.0.1',
          port: (await stopping(startMariadb())).port,
          user: 'root',
        });
        afterTest(() => pool.end());
        await pool.query('create database rehearsal');
        await pool.query('create table rehearsal.orders (id int)');
        return {
          write: () => pool.execute('insert into rehearsal.orders values (?)', [1]),
          count: async () => (await pool.query('select * from rehearsal.orders'))[0].length,
        };
      }, 'mysql'));
  });

  describeWithMongodb('MongoDB', () => {
    it(
      'mongodb',
      () =>
        expectEachFault(async () => {
          const { port } = await stopping(startMongodb());
          const client = new MongoClient(
            `mongodb://127.0.0.1:${port}/?directConnection=true&retryWrites=false`,
          );
          afterTest(() => client.close());
          const orders = client.db('shop').collection('orders');
          return { write: () => orders.insertOne({}), count: () => orders.countDocuments() };
        }, 'mongodb'),
      240_000,
    );
  });

  describeWithRabbitmq('RabbitMQ', () => {
    it('amqplib', () =>
      expectEachFault(async () => {
        const { url } = await stopping(startRabbitmq());
        const onChannel = async (work) => {
          const connection = (await amqp.connect(url)).on('error', ignore);
          afterTest(() => void connection.close().catch(ignore));
          return work((await connection.createConfirmChannel()).on('error', ignore));
        };
        const write = () =>
          onChannel(
            (channel) => (channel.sendToQueue('orders', Buffer.from('1')), channel.waitForConfirms()),
          );
        return {
          write,
          count: () => onChannel(async (channel) => (await channel.assertQueue('orders')).messageCount),
        };
      }, 'rabbitmq'));
  });

  describeWithKafka('Kafka', () => {
    it('kafkajs', () =>
      expectEachFault(async () => {
        const { port } = await stopping(startKafka());
        const kafka = new Kafka({
          brokers: [`127.0.0.1:${port}`],
          logLevel: logLevel.NOTHING,
          retry: { retries: 0 },
        });
        const send = async () => {
          const producer = kafka.producer({
            createPartitioner: Partitioners.DefaultPartitioner,
            retry: { retries: 0 },
          });
          afterTest(() => producer.disconnect());
          await producer.connect();
          return producer.send({ topic: 'orders', messages: [{ value: '1', partition: 0 }] });
        };
        let probes = 0;
        // The offset of one more message tells how many came before it.
        const count = async () => Number((await send())[0].baseOffset) - probes++;
        return { write: send, count };
      }, 'kafka'));
  });
});

describeWithPostgres('a rehearsal agrees with the real thing', () => {
  /** What the caller got, the retries, and whether the write was made. */
  async function observe(resilience, write, count) {
    const [before, events] = [await count(), []];
    const subscription = resilience.events$.subscribe(({ type }) => events.push(type));
    const got = await write().then(
      () => 'a result',
      (error) => `threw ${error.code ?? error.name}`,
    );
    subscription.unsubscribe();
    return [got, events.filter((type) => type === 'retry').length, (await count()) - before];
  }
  const summaryOf = ({ got, policies, stood }) => [got, Number.parseInt(policies) || 0, stood.length];
  const POLICY = { retry: { delay: 1 }, timeout: '2s' };

  it('for an HTTP server that is stopped, frozen or cut off', async () => {
    const [{ app, resilience }, server] = [await startContext({}), await startServer()];
    const write = () =>
      resilience.execute(POLICY, () => fetch(server.url, { method: 'POST' }).then((answer) => answer.text()));
    const { rows } = await rehearse(app, write, quietly);

    await server.stop();
    await sleep(50);
    const stopped = await observe(resilience, write, () => server.calls);
    await server.listen();
    server.next('hang', 'reset');
    const frozen = await observe(resilience, write, () => 0);
    expect(rows.map(summaryOf)).toEqual([
      stopped,
      frozen,
      await observe(resilience, write, () => server.calls),
    ]);
  });

  it('for a PostgreSQL server that is cut off, frozen or stopped', async () => {
    const [{ app, resilience }, postgres] = [await startContext({}), await stopping(startPostgres())];
    const proxy = await stopping(CuttingProxy.start(postgres.port));
    const pool = new pg.Pool({
      host: '127.0.0.1',
      port: proxy.port,
      user: 'test',
      database: 'postgres',
      max: 1,
    }).on('error', ignore);
    afterTest(() => pool.end());
    await pool.query('create table orders (id int)');
    const count = async () => (await postgres.pool.query('select from orders')).rowCount;
    const write = () => resilience.execute(POLICY, () => pool.query('insert into orders values (1)'));
    const { rows } = await rehearse(app, write, quietly);

    proxy.cut('after', /insert/);
    const [, ...cutOff] = await observe(resilience, write, count);
    const { pid } = (await pool.query('select pg_backend_pid() as pid')).rows[0];
    process.kill(pid, 'SIGSTOP');
    const frozen = await observe(resilience, write, count).finally(() => process.kill(pid, 'SIGCONT'));
    await pool.query('select 1');
    proxy.stop();
    await sleep(50);
    // A connection that is closed and one that is reset give different errors, with the same verdict.
    expect(rows.map(summaryOf)).toEqual([
      await observe(resilience, write, () => 0),
      frozen,
      [expect.stringMatching(/^threw/), ...cutOff],
    ]);
  });
});
