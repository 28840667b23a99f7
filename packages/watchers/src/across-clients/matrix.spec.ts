// Every client in libs/client-zoo against every later failure, with its writes counted at the server.
import { rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Param, Post, Res } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import DataLoader from 'dataloader';
import pLimit from 'p-limit';
import PQueue from 'p-queue';
import pino from 'pino';
import { ARGUMENT_CHANGES, ARGUMENTS } from '../../../../libs/client-zoo/arguments.mjs';
import { CURSORS } from '../../../../libs/client-zoo/cursors.mjs';
import { GROUPS, ONLY_WRITE } from '../../../../libs/client-zoo/index.mjs';
import { OFFLINE_QUEUES } from '../../../../libs/client-zoo/offline-queues.mjs';
import { lockedDatabase } from '../../../../libs/client-zoo/sql.mjs';
import { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import {
  describeWithKafka,
  describeWithMqtt,
  describeWithNats,
  describeWithRabbitmq,
  startMqtt,
} from '../../../../libs/test-kit/src/brokers.js';
import { afterTest, refused, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMariadb } from '../../../../libs/test-kit/src/mariadb.js';
import { describeWithMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { ADAPTERS, RecordingLogger, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWithRedis } from '../../../../libs/test-kit/src/redis.js';
import { currentCall, ResilienceModule, ResilienceService, Retry } from '../../../module/src/index.js';

const NAMES = GROUPS.flatMap(({ names }) => names);
const CAN_DO_NOTHING = NAMES.filter((name) => !ONLY_WRITE.test(name));
const harmlessWaysOf = (client) => ['refused', 'failedRead', 'rolledBack'].filter((way) => client[way]);
const TRIALS = 200;
const CROWD = 20;

class Guards {
  @Retry({ delay: 2, budget: false }) async retry(work, ...args) {
    return work(...args);
  }
  @Retry({ delay: 0, budget: false, maxAttempts: 2 }) async retryAtOnce(work, ...args) {
    return work(...args);
  }
}

const ORDERS = {
  'in sequence': async (write, fail) => (await write(), fail()),
  'side by side': (write, fail) => Promise.all([write(), fail()]),
  'not awaited': (write, fail) => (void write(), fail()),
};

/** The rest of `Promise.all`'s kin. Each fails in the end, whichever branch is first. */
const KIN = {
  'in Promise.allSettled': async (write, fail) => {
    const [, failed] = await Promise.allSettled([write(), fail()]);
    throw failed.reason;
  },
  'in Promise.race': (write, fail) => Promise.race([write().then(fail), fail()]),
  'in Promise.any': (write, fail) => Promise.any([write(), fail()]).then(fail),
};

/** Each gives a function that starts a write later, when another branch may have failed already. */
const DELAYS = {
  'a pause': () => (write) => sleep(20).then(write),
  'a busy p-limit': () => busy(pLimit(CROWD)),
  'a busy p-queue': () => {
    const queue = new PQueue({ concurrency: CROWD });
    return busy((write) => queue.add(write));
  },
  'a DataLoader': () => {
    const batchScheduleFn = (dispatch) => sleep(20).then(dispatch);
    const loader = new DataLoader((writes) => Promise.all(writes.map((write) => write())), {
      batchScheduleFn,
    });
    return (write) => loader.load(write);
  },
};

function busy(enqueue) {
  for (let task = 0; task < CROWD; task++) void enqueue(() => sleep(20));
  return enqueue;
}

const delayed = (client, delay) => ({ ...client, write: (id) => delay(() => client.write(id)) });

/** Runs the jobs with so many at a time. */
async function inCrowds(size, jobs) {
  const queue = jobs.values();
  const work = async () => {
    for (const job of queue) await job();
  };
  await Promise.all(Array.from({ length: size }, work));
}

const NEEDS = [
  describeWithPostgres,
  describeWithMariadb,
  describeWithRedis,
  describeWithMongodb,
  describeWithRabbitmq,
  describeWithKafka,
  describeWithNats,
  describeWithMqtt,
];
const describeWithServers = (title, tests) =>
  NEEDS.reduceRight((inner, describeWith, at) => () => describeWith(at ? '' : title, inner), tests)();

describeWithServers('the proof rule', () => {
  const [cleanUps, withheld] = [[], []];
  let clients, guards, resilience, failures, collector, observe, postgresPort;
  let ids = 0;

  beforeAll(async () => {
    const atEnd = (cleanUp) => cleanUps.push(cleanUp);
    const [server, mqtt] = [await startPostgres(), await startMqtt()];
    atEnd(() => Promise.all([server.stop(), mqtt.stop()]));
    postgresPort = server.port;
    const shared = {
      deadPort: await freePort(),
      mqtt,
      postgres: await lockedDatabase('postgres', server.port, atEnd),
    };
    clients = Object.assign({}, ...(await Promise.all(GROUPS.map((group) => group.start(atEnd, shared)))));

    // The clients are older than the app, as those that an app makes at the top of a file are.
    const held = Object.values(clients).flatMap((client) => client.held ?? []);
    const providers = [Guards, { provide: 'clients', useValue: Object.fromEntries(held.entries()) }];
    const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers })
      .setLogger(new RecordingLogger())
      .compile();
    await app.init();
    atEnd(() => app.close());
    [guards, resilience] = [app.get(Guards), app.get(ResilienceService)];
    resilience.events$.subscribe(
      ({ type, reason, seen }) => type === 'retry-withheld' && withheld.push(`${reason}: ${seen}`),
    );

    const sql = clients['pg on postgres'];
    failures = {
      'a refused GET': () => fetch(`http://127.0.0.1:${shared.deadPort}`),
      'a GET that is reset or answered 503': clients.axios.failedRead,
      'a lock': sql.failedRead,
      'a transaction that is rolled back': () => sql.rolledBack('undone'),
      'a database that is down': sql.refused,
      'a gRPC service that is down': clients['grpc-js'].refused,
      'an error that says nothing was sent': () => Promise.reject(refused()),
    };

    collector = await FlakyServer.start();
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    // A full batch is exported at once, in the context of the attempt that filled it.
    const exporter = new OTLPTraceExporter({ url: `${collector.url}/v1/traces` });
    const spanProcessors = [new BatchSpanProcessor(exporter, { maxExportBatchSize: 25 })];
    const [tracing, logFile] = [
      new BasicTracerProvider({ spanProcessors }),
      join(tmpdir(), `breakwater-${process.pid}.log`),
    ];
    const logger = pino(pino.destination({ dest: logFile, sync: false }));
    observe = () => [logger.info('working'), tracing.getTracer('test').startSpan('step').end()];
    atEnd(() => [context.disable(), rmSync(logFile), collector.stop()]);
    // The exporter may refuse what is left, since it sends only so much at a time.
    atEnd(() => tracing.shutdown().catch(() => undefined));
  }, 300_000);

  afterAll(async () => {
    for (const cleanUp of cleanUps.toReversed()) await cleanUp();
  });

  /** The labels of the cells whose write did not arrive exactly once. */
  async function repeatedIn(client, cells, crowd) {
    const [writes, labels] = [[], new Map()];
    const run =
      ([label, order, fail]) =>
      async () => {
        const id = `id${++ids}`;
        labels.set(id, label);
        const write = () => writes[writes.push(client.write(id)) - 1];
        await expect(guards.retry(() => order(write, fail))).rejects.toBeDefined();
      };
    await inCrowds(crowd, cells.map(run));
    await Promise.all(writes);
    const arrivals = async () => (await client.arrived()).filter((id) => labels.has(id));
    await until(async () => (await arrivals()).length >= writes.length);
    const arrived = await arrivals();
    const isWrong = (id) => arrived.filter((each) => each === id).length !== 1;
    return [...new Set([...labels].filter(([id]) => isWrong(id)).map(([, label]) => label))];
  }

  const cellsOf = (orders) =>
    orders.flatMap((order) =>
      Object.entries(failures).map(([failure, fail]) => [
        `${order}, ${failure}`,
        ORDERS[order] ?? KIN[order],
        fail,
      ]),
    );

  describe.each([
    ['idle', 1, 1],
    ['under load', CROWD, 4],
  ])('%s', (_, crowd, rounds) => {
    it.each(NAMES)('a write through %s arrives once, whatever fails after it', async (name) => {
      const cells = cellsOf(Object.keys(ORDERS));
      expect(await repeatedIn(clients[name], Array(rounds).fill(cells).flat(), crowd)).toEqual([]);
    });

    it.each(CAN_DO_NOTHING)(
      `what does nothing through %s is retried in all of ${TRIALS} trials`,
      async (name) => {
        const client = clients[name];
        afterTest(() => client.afterwards?.());
        const [ways, missed] = [harmlessWaysOf(client), []];
        expect(ways).not.toEqual([]);
        for (const way of ways) {
          const trial = () =>
            guards
              .retryAtOnce(async () => {
                if (currentCall().attempt > 1) return;
                observe();
                await client[way]('undone').finally(observe);
                missed.push(`${way} did not fail`);
              })
              .catch((error) =>
                missed.push(`${way}: ${error?.message ?? JSON.stringify(error)}; ${withheld.at(-1)}`),
              );
          withheld.length = 0;
          await inCrowds(crowd, Array(TRIALS).fill(trial));
        }
        expect([...new Set(missed)]).toEqual([]);
        expect(await client.arrived()).not.toEqual(
          expect.arrayContaining([expect.stringMatching(/^(undone|never)$/)]),
        );
      },
    );
  });

  describe('a write in another branch arrives once', () => {
    it.each(NAMES)('through %s, behind a pause or a busy p-limit', async (name) => {
      const cells = cellsOf(['side by side']).filter(([label]) => label.includes('GET'));
      const repeatedBehind = (delay) => repeatedIn(delayed(clients[name], DELAYS[delay]()), cells, CROWD);
      expect(await Promise.all(['a pause', 'a busy p-limit'].map(repeatedBehind))).toEqual([[], []]);
    });

    it.each(Object.keys(DELAYS))('behind %s, under Promise.all and each of its kin', async (delay) => {
      for (const name of ['pg on postgres', 'fetch'])
        for (const order of ['side by side', ...Object.keys(KIN)])
          expect(await repeatedIn(delayed(clients[name], DELAYS[delay]()), cellsOf([order]), CROWD)).toEqual(
            [],
          );
    });
  });

  it.each(Object.keys(CURSORS))('a write for a row of %s arrives once', async (cursor) => {
    const forEachRow = CURSORS[cursor](postgresPort, afterTest);
    const cells = Object.entries(failures).map(([failure, fail]) => [
      failure,
      (write) => forEachRow((row) => (row === 1 ? write() : fail())),
    ]);
    for (const name of ['fetch', 'pg on postgres', 'a file', 'mqtt'])
      expect([name, await repeatedIn(clients[name], cells, CROWD)]).toEqual([name, []]);
  });

  it.each(Object.keys(OFFLINE_QUEUES))(
    'a command in the offline queue of %s arrives once at most',
    async (name) => {
      const client = await OFFLINE_QUEUES[name](afterTest);
      const calls = Object.entries(ORDERS).flatMap(([order, run]) =>
        Object.entries(failures).map(([failure, fail]) => {
          const write = () => client.write(`${order}, ${failure}`);
          return guards.retry(() =>
            run(order === 'not awaited' ? () => write().catch(() => undefined) : write, fail),
          );
        }),
      );
      expect((await Promise.allSettled(calls)).filter(({ status }) => status !== 'rejected')).toEqual([]);
      const arrived = await client.arrivedOnceOnline();
      expect(arrived).toHaveLength(client.dropsWhatTimedOut ? 0 : calls.length);
      expect(arrived).toEqual([...new Set(arrived)]);
    },
  );

  it.each(Object.keys(ARGUMENT_CHANGES))('a method runs once if it %s', async (name) => {
    const [make, change] = ARGUMENT_CHANGES[name];
    const repeated = [];
    for (const [failure, fail] of Object.entries(failures)) {
      let runs = 0;
      await expect(guards.retry((data) => (runs++, change(data), fail()), make())).rejects.toBeDefined();
      if (runs !== 1) repeated.push(failure);
    }
    expect(repeated).toEqual([]);
  });

  it('a write to a given stream arrives once', async () => {
    for (const [failure, fail] of Object.entries(failures)) {
      const [bare, inObject] = [new PassThrough(), new PassThrough()];
      await expect(guards.retry((out) => (out.write('page'), fail()), bare)).rejects.toBeDefined();
      await expect(
        guards.retry(({ out }) => (out.write('page'), fail()), { out: inObject }),
      ).rejects.toBeDefined();
      expect([failure, String(bare.read()), String(inObject.read())]).toEqual([failure, 'page', 'page']);
    }
  });

  it.each(ADAPTERS)('a write to the response arrives once on %s', async (adapter) => {
    @Controller()
    class Pages {
      @Post(':how/:failure') async send(@Param() { how, failure }, @Res() reply) {
        const response = reply.raw ?? reply;
        const writePage = () => (response.write('page'), failures[failure]());
        const given = how === 'given' ? [reply] : [];
        await guards.retry(writePage, ...given).catch(() => response.end());
      }
    }
    const app = await startApp(adapter, { controllers: [Pages] });
    for (const how of ['given', 'captured'])
      for (const failure of Object.keys(failures))
        expect([how, failure, (await app.post(`/${how}/${failure}`)).text]).toEqual([how, failure, 'page']);
  });

  it.each(CAN_DO_NOTHING)(
    'what does nothing through %s is retried under Promise.all, and whatever data it is given',
    async (name) => {
      const client = clients[name];
      afterTest(() => client.afterwards?.());
      const read = () => clients['pg on postgres'].read();
      const shapes = [
        ['beside a read', 'a DTO', (fail) => Promise.all([read(), fail()])],
        ['beside two reads in a row', 'an entity', (fail) => Promise.all([fail(), read().then(read)])],
        ['beside itself', '2,000 rows', (fail) => Promise.all([fail(), fail()])],
      ];
      const missed = [];
      for (const way of harmlessWaysOf(client))
        for (const [shape, data, run] of shapes) {
          const label = `${way}, ${shape}, with ${data}`;
          const work = async () => {
            if (currentCall().attempt > 1) return;
            await run(() => client[way]('undone'));
            missed.push(`${label} did not fail`);
          };
          withheld.length = 0;
          await guards
            .retryAtOnce(work, ARGUMENTS[data])
            .catch(() => missed.push(`${label}: ${withheld.at(-1)}`));
        }
      expect(missed).toEqual([]);
    },
  );

  it('had OpenTelemetry exporting all the while', () => {
    expect(collector.calls).toBeGreaterThan(TRIALS);
  });

  it('lists the watchers of these clients', () => {
    expect(resilience.audit().watchers).toEqual(
      expect.arrayContaining(
        'undici grpc-js ClientProxy pg mysql2 postgres.js prisma better-sqlite3 ioredis node-redis mongodb nodemailer amqplib kafkajs knex sequelize'.split(
          ' ',
        ),
      ),
    );
  });

  it('makes no awaited file write twice in 3,000 calls, 50 at a time', async () => {
    const cell = ['a file', ORDERS['in sequence'], failures['a refused GET']];
    expect(await repeatedIn(clients['a file'], Array(3_000).fill(cell), 50)).toEqual([]);
  });

  it('makes no INSERT twice that is awaited behind a busy p-queue', async () => {
    const [queue, sql] = [new PQueue({ concurrency: 2 }), clients['pg on postgres']];
    const queued = { ...sql, write: (id) => queue.add(() => sql.write(id)) };
    expect(
      await repeatedIn(
        queued,
        Array(10)
          .fill(cellsOf(['in sequence']))
          .flat(),
        CROWD,
      ),
    ).toEqual([]);
  });

  it("commits no half when a method times out in MongoDB's withTransaction, with the session left open", async () => {
    const { client, arrived } = clients.mongodb;
    const [session, marks] = [client.startSession(), client.db().collection('marks')];
    afterTest(() => session.endSession());
    const transfer = async () => {
      await marks.insertOne({ name: 'debit' }, { session });
      await until(() => currentCall().signal.aborted);
      await marks.insertOne({ name: 'credit' }, { session });
    };
    await expect(
      session.withTransaction(() => resilience.execute({ timeout: 50 }, transfer)),
    ).rejects.toThrow('did not finish');
    expect((await arrived()).filter((name) => name === 'debit' || name === 'credit')).toEqual([]);
  });

  it('sends one event from a transaction that fails to serialize once', async () => {
    const [events, sql] = [clients['ClientProxy.emit over RMQ'], clients['pg on postgres']];
    const cell = [
      'in a transaction',
      (write) => sql.transaction((query) => write().then(() => query('select conflict()'))),
      undefined,
    ];
    await sql.transaction((query) =>
      query(
        "create function conflict() returns int language plpgsql as 'begin raise sqlstate ''40001''; end'",
      ),
    );
    expect(await repeatedIn(events, [cell], 1)).toEqual([]);
  });

  describe('has two limits, which the README states:', () => {
    const lock = ['repeated', ORDERS['not awaited'], () => failures['a lock']()];

    it('what a method changes in its own process without waiting for it', async () => {
      const marks = [];
      const client = { write: async (id) => marks.push(id), arrived: () => marks };
      expect(await repeatedIn(client, [lock], 1)).toEqual(['repeated']);
    });

    it('an unwatched client that queues its work, if that is not awaited', async () => {
      const [socket, queue] = [clients['an open socket'], []];
      const flusher = setInterval(() => queue.splice(0).forEach((send) => send()), 5);
      afterTest(() => clearInterval(flusher));
      const write = (id) => new Promise((resolve) => queue.push(() => resolve(socket.write(id))));
      expect(await repeatedIn({ ...socket, write }, [lock], 1)).toEqual(['repeated']);
    });
  });
});
