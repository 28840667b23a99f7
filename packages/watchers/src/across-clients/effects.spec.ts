// What a method did before it failed decides whether it runs again. transactions.spec.ts has the SQL.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { connect as connectHttp2, createServer as createHttp2Server } from 'node:http2';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import Anthropic from '@anthropic-ai/sdk';
import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import got from 'got';
import ky from 'ky';
import mongoose from 'mongoose';
import OpenAI from 'openai';
import pLimit from 'p-limit';
import { createClient } from 'redis';
import Stripe from 'stripe';
import superagent from 'superagent';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import {
  afterTest,
  AMPLE_MS,
  sleep,
  startServer,
  unseenWait,
  until,
} from '../../../../libs/test-kit/src/fixtures.js';
import { grpcClient, startGrpcServer } from '../../../../libs/test-kit/src/grpc.js';
import { startMailbox } from '../../../../libs/test-kit/src/mail.js';
import { MongoMock } from '../../../../libs/test-kit/src/mongo-mock.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { REPEATERS } from '../../../../libs/test-kit/src/repeaters.js';
import { runInScope } from '../../../core/src/context/scope.js';
import { createFetch } from '../../../http/src/index.js';
import { createPolicy, detached } from '../../../module/src/index.js';

const send = createFetch();
const post = (url) => fetch(url, { method: 'POST' }).then((response) => response.text());
const deadUrl = async () => `http://127.0.0.1:${await freePort()}`;

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => [server.close(), server.closeAllConnections?.()]);
  return `http://127.0.0.1:${server.address().port}`;
}

/** A gRPC server, and a function that calls it. */
async function startGrpc(answer, serverOptions, clientOptions) {
  const server = await startGrpcServer(answer, serverOptions);
  const client = grpcClient(server.port, clientOptions);
  afterTest(() => [client.close(), server.stop()]);
  return { ...server, call: () => client.call() };
}

async function startMongoose() {
  const mock = await MongoMock.start();
  const connection = await mongoose
    .createConnection(mock.url, { serverSelectionTimeoutMS: AMPLE_MS, autoCreate: false })
    .asPromise();
  afterTest(() => connection.destroy(true));
  const inserts = () => mock.commands.filter((command) => command === 'insert').length;
  return {
    mock,
    inserts,
    Order: connection.model('Order', new mongoose.Schema({ sku: String }, { autoIndex: false })),
  };
}

describeWithRedis('effects', () => {
  describe.each(Object.entries(REPEATERS))('under %s', (_, startRepeater) => {
    /** How often the step runs when a refused request follows it. */
    async function startSteps() {
      const [repeat, dead] = [await startRepeater(), await deadUrl()];
      return (step) => repeat(() => Promise.resolve(step()).then(() => fetch(dead)));
    }

    it('a mail, a gRPC call and an HTTP/2 POST are sent once', async () => {
      const [runsOf, mailbox, payments] = [
        await startSteps(),
        await startMailbox(),
        await startGrpc((done) => done(null, Buffer.from(''))),
      ];
      const session = connectHttp2(
        await listening(createHttp2Server((_request, response) => response.end('ok'))),
      );
      afterTest(() => session.destroy());
      const postOverHttp2 = () => text(session.request({ ':method': 'POST' }).end());
      expect([await runsOf(mailbox.send), await runsOf(payments.call), await runsOf(postOverHttp2)]).toEqual([
        1, 1, 1,
      ]);
      expect([mailbox.delivered.length, payments.received.length]).toEqual([1, 1]);
    });

    it.each(['ioredis', 'node-redis'])("%s's writes are sent once, and its reads again", async (name) => {
      const [runsOf, server] = [await startSteps(), await startRedis()];
      const redis = name === 'ioredis' ? connect(server) : await createClient({ url: server.url }).connect();
      if (name !== 'ioredis') afterTest(() => redis.destroy());
      const call = (...args) => (name === 'ioredis' ? redis.call(...args) : redis.sendCommand(args));
      const overtaken = async () => {
        await call('WATCH', 'watched');
        await detached(() => call('SET', 'watched', 'changed'));
        await redis
          .multi()
          .incr('never')
          .exec()
          .catch(() => null);
      };
      const piped = (command) =>
        name === 'ioredis'
          ? redis.pipeline()[command]('piped').exec()
          : redis.multi()[command]('piped').execAsPipeline();
      await redis.set('balance', 100);
      expect({
        incr: await runsOf(() => redis.incr('count')),
        lock: await runsOf(() => call('SET', 'lock', '1', 'EX', '60', 'NX')),
        multi: await runsOf(() => redis.multi().incr('count').exec()),
        read: await runsOf(() => redis.get('count')),
        pipedRead: await runsOf(() => piped('get')),
        pipedWrite: await runsOf(() => piped('incr')),
        debit: await runsOf(() => redis.get('balance').then((balance) => redis.set('balance', balance - 10))),
        code: await runsOf(() => redis.get('code').then(() => redis.del('code'))),
        script: await runsOf(() =>
          call('EVAL', "redis.call('incr', 'count') redis.call('lpop', 'count')", '0').catch(() => 0),
        ),
        overtaken: await runsOf(overtaken),
      }).toEqual({
        incr: 1,
        lock: 1,
        multi: 1,
        read: 3,
        pipedRead: 3,
        pipedWrite: 1,
        debit: 1,
        code: 1,
        script: 1,
        overtaken: 3,
      });
      expect([await redis.get('count'), await redis.get('never'), await redis.get('balance')]).toEqual([
        '3',
        null,
        '90',
      ]);
    });

    it("Mongoose's writes are sent once, also when the driver's own retry finds no server", async () => {
      const [repeat, runsOf, { mock, Order, inserts }] = [
        await startRepeater(),
        await startSteps(),
        await startMongoose(),
      ];
      expect([
        await runsOf(() => Order.find().exec()),
        await runsOf(() => Order.create({ sku: 'a' })),
        inserts(),
      ]).toEqual([3, 1, 1]);
      mock.diesAfterWrite = true;
      let failure;
      expect(
        await repeat(() =>
          Order.collection.insertOne({}).catch((error) => Promise.reject((failure = error))),
        ),
      ).toBe(1);
      expect([failure.name, inserts()]).toEqual(['MongoServerSelectionError', 2]);
    });

    it('a POST that waited in a busy p-limit is sent once', async () => {
      const [runsOf, payments, limit] = [await startSteps(), await startServer(), pLimit(3)];
      const queued = () => {
        for (let count = 0; count < 3; count++) void runInScope(undefined, () => limit(() => sleep(20)));
        return limit(() => runInScope(undefined, () => post(payments.url)));
      };
      expect([await runsOf(queued), payments.calls]).toEqual([1, 1]);
    });

    it('a POST that the rest of a Promise.all sends later is sent once', async () => {
      const [repeat, dead, payments] = [await startRepeater(), await deadUrl(), await startServer()];
      const tokens = (await startServer()).always({ delayMs: 100 });
      const pay = () =>
        fetch(tokens.url)
          .then((token) => token.json())
          .then(() => post(payments.url));
      expect(await repeat(() => Promise.all([fetch(dead), pay()]))).toBe(1);
      await until(() => payments.calls > 0);
      expect(payments.calls).toBe(1);
    });

    it('a GET is sent again after a guarded, a gzipped or a detached step', async () => {
      const [runsOf, stock] = [await startSteps(), await startServer()];
      const body = gzipSync(JSON.stringify(Array.from({ length: 50_000 }, Math.random)));
      const gzipped = await listening(
        createServer((_request, response) => response.setHeader('content-encoding', 'gzip').end(body)),
      );
      const guarded = createPolicy({ circuitBreaker: {} });
      expect({
        guarded: await runsOf(() =>
          guarded.execute(() => send(stock.url).then((response) => response.json())),
        ),
        fetch: await runsOf(() => fetch(gzipped).then((response) => response.json())),
        createFetch: await runsOf(() => send(gzipped).then((response) => response.json())),
        axios: await runsOf(() => axios.get(gzipped, { proxy: false })),
        got: await runsOf(() => got(gzipped)),
        detached: await runsOf(() => detached(() => unseenWait().then(() => post(stock.url)))),
      }).toEqual({ guarded: 3, fetch: 3, createFetch: 3, axios: 3, got: 3, detached: 3 });
    });

    it('a POST that is answered 408 is sent once', async () => {
      const [repeat, payments] = [await startRepeater(), (await startServer()).always(408)];
      expect(await repeat(() => axios.post(payments.url, {}, { proxy: false }))).toBe(1);
    });

    it('a gRPC call is repeated only if it never reached the server', async () => {
      const repeat = await startRepeater();
      const huge = await startGrpc(
        (done) => done(null, Buffer.alloc(100_000)),
        { 'grpc.default_compression_algorithm': 2 },
        { 'grpc.max_receive_message_length': 10_000 },
      );
      const relaying = await startGrpc((done) =>
        done({ code: 14, details: 'No connection established. Last error: refused' }),
      );
      const down = await startGrpc(() => undefined);
      down.stop();
      expect([await repeat(huge.call), await repeat(relaying.call), await repeat(down.call)]).toEqual([
        1, 1, 3,
      ]);
    });

    it('one request that is refused is sent again, by every client and SDK', async () => {
      const [repeat, url] = [await startRepeater(), await deadUrl()];
      const slow = (await startServer()).always({ delayMs: 30 });
      const agent = new Agent({ maxTotalSockets: 1 });
      const nodeRequest = (target, options) => request(target, { method: 'POST', ...options });
      const stripe = new Stripe('sk_test_1', {
        host: '127.0.0.1',
        port: new URL(url).port,
        protocol: 'http',
        maxNetworkRetries: 0,
      });
      const llm = { baseURL: url, apiKey: 'key', maxRetries: 0 };
      const prompt = { model: 'model', max_tokens: 1, messages: [] };
      const clients = {
        fetch: () => post(url),
        createFetch: () => send(url, { method: 'POST', body: new FormData() }),
        axios: () => axios.post(url, { a: 1 }, { proxy: false }),
        got: () => got.post(url, { json: {}, retry: { limit: 0 } }),
        ky: () => ky.post(url, { json: {}, retry: 0 }),
        superagent: async () => superagent.post(url).send({}),
        upload: () =>
          once(
            Readable.from(
              (async function* () {
                yield await unseenWait().then(() => 'late');
              })(),
            ).pipe(nodeRequest(url)),
            'response',
          ),
        busyAgent() {
          runInScope(undefined, () => nodeRequest(slow.url, { agent }).end());
          return once(nodeRequest(url, { agent }).end(), 'response');
        },
        openai: () => new OpenAI(llm).chat.completions.create(prompt),
        anthropic: () => new Anthropic(llm).messages.create(prompt),
        stripe: () => stripe.charges.create({ amount: 1 }),
      };
      const runs = {};
      for (const [name, call] of Object.entries(clients)) runs[name] = await repeat(call);
      expect(Object.entries(runs).filter(([, count]) => count !== 3)).toEqual([]);
    });
  });
});

it('waits for a slow GET beside the one that failed, and then repeats both', async () => {
  const [repeat, dead, slow] = [
    await REPEATERS['a bare @Retry'](),
    await deadUrl(),
    (await startServer()).always({ delayMs: 100 }),
  ];
  expect(await repeat(() => Promise.all([fetch(dead), fetch(slow.url)]))).toBe(3);
});
