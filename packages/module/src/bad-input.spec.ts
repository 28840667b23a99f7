// Live errors of the clients that Nest apps use. libs/client-errors has snapshots of many more.
import { describe, expect, it, jest } from '@jest/globals';
import { Controller } from '@nestjs/common';
import {
  ClientProxyFactory,
  KafkaRetriableException,
  MessagePattern,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { DelayedError, Queue, UnrecoverableError, WaitingChildrenError, Worker } from 'bullmq';
import mongoose from 'mongoose';
import { firstValueFrom } from 'rxjs';
import * as v from 'valibot';
import { z } from 'zod';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import {
  afterTest,
  failureOf,
  gate,
  hang,
  quiet,
  startServer,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { startMailbox } from '../../../libs/test-kit/src/mail.js';
import { MongoMock } from '../../../libs/test-kit/src/mongo-mock.js';
import { startContext, startMicroservice } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { createFetch } from '../../http/src/index.js';
import { CircuitBreaker, classify, createPolicy, RefusalException } from './index.js';

async function stateAfterTwenty(work) {
  const policy = createPolicy({ circuitBreaker: {}, logger: quiet });
  for (let count = 0; count < 20; count++) await failureOf(policy.execute(async () => work()));
  return policy.snapshot().circuits[0].state;
}

const briefOf = async (work) => {
  const { decision, delivery } = classify(await failureOf(work()));
  return `${decision} ${delivery}`;
};

it('schema errors leave a circuit closed', async () => {
  expect([
    await stateAfterTwenty(() => z.number().parse('x')),
    await stateAfterTwenty(() => v.parse(v.number(), 'x')),
  ]).toEqual(['closed', 'closed']);
});

it("Mongoose's errors about the data leave it closed, and its buffering timeout is transient", async () => {
  const schema = new mongoose.Schema(
    { age: { type: Number, min: 0 } },
    { autoIndex: false, autoCreate: false, bufferTimeoutMS: 10, optimisticConcurrency: true },
  );
  const connection = await mongoose.createConnection((await MongoMock.start()).url).asPromise();
  afterTest(() => connection.destroy(true));
  const User = connection.model('User', schema);
  const works = {
    CastError: () => User.findById('not an id').exec(),
    ValidationError: () => User.create({ age: -1 }),
    VersionError: () =>
      User.hydrate({ _id: new mongoose.Types.ObjectId(), age: 1, __v: 0 }).set('age', 2).save(),
  };
  for (const [name, work] of Object.entries(works))
    expect([(await failureOf(work())).name, await stateAfterTwenty(work)]).toEqual([name, 'closed']);

  const Unconnected = new mongoose.Mongoose().model('User', schema);
  expect(await briefOf(() => Unconnected.find().exec())).toBe('RETRYABLE not-sent');
});

it("a mistyped address leaves it closed, and a mail server's 421, 451 and absence are transient", async () => {
  const mailbox = await startMailbox();
  expect(await stateAfterTwenty(() => mailbox.send('550@example.com'))).toBe('closed');
  expect([
    await briefOf(() => mailbox.send('421@example.com')),
    await briefOf(() => mailbox.send('451@example.com')),
  ]).toEqual(['RETRYABLE rejected', 'RETRYABLE rejected']);
  await mailbox.stop();
  expect([await briefOf(mailbox.send), await stateAfterTwenty(mailbox.send)]).toEqual([
    'RETRYABLE not-sent',
    'open',
  ]);
});

it("a remote RpcException leaves it closed, a remote crash opens it, and ClientProxy's closed connection is transient", async () => {
  const hanging = gate();
  @Controller()
  class Remote {
    @MessagePattern('fail') fail(how) {
      throw {
        text: new RpcException('No such order'),
        object: new RpcException({ code: 'NO_ORDER' }),
        crash: new Error('x'),
      }[how];
    }
    @MessagePattern('hang') hang() {
      hanging.open();
      return hang();
    }
  }
  const port = await freePort();
  await startMicroservice(
    { transport: Transport.TCP, options: { host: '127.0.0.1', port } },
    { controllers: [Remote], resilience: false },
  );
  const proxy = await CuttingProxy.start(port);
  const client = ClientProxyFactory.create({
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: proxy.port },
  });
  afterTest(() => client.close());
  const states = [];
  for (const how of ['text', 'object', 'crash'])
    states.push(await stateAfterTwenty(() => firstValueFrom(client.send('fail', how))));
  expect(states).toEqual(['closed', 'closed', 'open']);

  void hanging.promise.then(() => proxy.stop());
  expect(await briefOf(() => firstValueFrom(client.send('hang', 1)))).toBe('RETRYABLE unknown');
});

it('a 403 is transient only with Retry-After', async () => {
  const server = (await startServer()).next({ status: 403, headers: { 'retry-after': '3' } }, 403);
  const get = () => createFetch()(server.url);
  expect([await briefOf(get), await briefOf(get)]).toEqual([
    'RETRY_WITH_DELAY rejected',
    'NON_RETRYABLE rejected',
  ]);
});

describe("a framework's control flow", () => {
  it.each([
    new DelayedError(),
    new WaitingChildrenError(),
    new UnrecoverableError('No such user'),
    Worker.RateLimitError(),
    new KafkaRetriableException('later'),
  ])('passes through every policy untouched: %p', async (error) => {
    const work = jest.fn(() => Promise.reject(error));
    const policy = createPolicy({
      fallback: { value: 'swallowed', when: () => true },
      retry: { retryOn: () => true, delay: 0 },
      circuitBreaker: { consecutiveFailures: 1 },
      idempotent: true,
    });
    expect(await failureOf(policy.execute(work))).toBe(error);
    expect([work.mock.calls.length, policy.snapshot().circuits[0].state]).toEqual([1, 'closed']);
  });
});

describeWithRedis('a BullMQ processor', () => {
  it('postpones its jobs while a circuit is open, and uses up none of their attempts', async () => {
    const connection = { host: '127.0.0.1', port: (await startRedis()).port };
    class Crm {
      @CircuitBreaker({ name: 'crm', openFor: 50 }) async sync() {
        return 'synced';
      }
    }
    const { app, resilience } = await startContext({ providers: [Crm] });
    let postponed = 0;
    const process = async (job, token) => {
      try {
        return await app.get(Crm).sync();
      } catch (error) {
        if (!(error instanceof RefusalException)) throw error;
        await job.moveToDelayed(Date.now() + error.retryAfterMs, token);
        if (++postponed === 3) resilience.breaker('crm').reset();
        throw new DelayedError();
      }
    };
    resilience.breaker('crm').forceOpen();
    const [queue, worker] = [new Queue('sync', { connection }), new Worker('sync', process, { connection })];
    afterTest(() => Promise.all([queue.close(), worker.close()]));
    const job = await queue.add('sync', {});
    await until(() => job.isCompleted());
    expect(postponed).toBe(3);
  });
});
