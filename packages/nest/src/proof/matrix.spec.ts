// Every client in libs/client-zoo against every later failure, with its writes counted at the server.
import { appendFileSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import PQueue from 'p-queue';
import pino from 'pino';
import { GROUPS, ONLY_WRITE } from '../../../../libs/client-zoo/index.mjs';
import { lockedDatabase } from '../../../../libs/client-zoo/sql.mjs';
import { FlakyServer } from '../../../../libs/flaky-server/src/index.js';
import { freePort } from '../../../../libs/free-port/src/index.js';
import {
  describeWithKafka,
  describeWithMqtt,
  describeWithNats,
  describeWithRabbitmq,
  startMqtt,
} from '../../../../libs/test-kit/src/brokers.js';
import { afterTest, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMariadb } from '../../../../libs/test-kit/src/mariadb.js';
import { describeWithMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { RecordingLogger } from '../../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWithRedis } from '../../../../libs/test-kit/src/redis.js';
import { currentCall, ResilienceModule, ResilienceService, Retry } from '../index.js';

const NAMES = GROUPS.flatMap(({ names }) => names);
const CAN_DO_NOTHING = NAMES.filter((name) => !ONLY_WRITE.test(name));
const TRIALS = 200;
const CROWD = 20;

class Guards {
  @Retry({ delay: 2, budget: false }) async retry(work) {
    return work();
  }
  @Retry({ delay: 0, budget: false, maxAttempts: 2 }) async retryAtOnce(work) {
    return work();
  }
}

const ORDERS = {
  'in sequence': async (write, fail) => (await write(), fail()),
  'side by side': (write, fail) => Promise.all([write(), fail()]),
  'not awaited': (write, fail) => (void write(), fail()),
};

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
  let clients, guards, resilience, failures, collector, observe;
  let ids = 0;

  beforeAll(async () => {
    const atEnd = (cleanUp) => cleanUps.push(cleanUp);
    const [server, mqtt] = [await startPostgres(), await startMqtt()];
    atEnd(() => Promise.all([server.stop(), mqtt.stop()]));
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
      Object.entries(failures).map(([failure, fail]) => [`${order}, ${failure}`, ORDERS[order], fail]),
    );

  describe.each([
    ['idle', 1, 1],
    ['under load', CROWD, 4],
  ])('%s', (_, crowd, rounds) => {
    it.each(NAMES)('a write through %s arrives once, whatever fails after it', async (name) => {
      const client = clients[name];
      const cells = cellsOf(client.isSeenOnlyIfAwaited ? ['in sequence'] : Object.keys(ORDERS));
      expect(await repeatedIn(client, Array(rounds).fill(cells).flat(), crowd)).toEqual([]);
    });

    it.each(CAN_DO_NOTHING)(
      `what does nothing through %s is retried in all of ${TRIALS} trials`,
      async (name) => {
        const client = clients[name];
        afterTest(() => client.afterwards?.());
        const [ways, missed] = [['refused', 'failedRead', 'rolledBack'].filter((way) => client[way]), []];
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
      const file = join(tmpdir(), `breakwater-${process.pid}.marks`);
      afterTest(() => rmSync(file));
      const client = {
        write: async (id) => appendFileSync(file, `${id}\n`),
        arrived: () => readFileSync(file, 'utf8').split('\n'),
      };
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
