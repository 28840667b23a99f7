// Follows docs/durable-work/choosing-a-store.md, with the code of that page.
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Body, Controller, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { currentCall, DeadLetters, Idempotent, ResilienceService } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs, postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { afterTest, until } from '../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../libs/test-kit/src/manual.js';
import { ADAPTERS, startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { connect, describeWithRedis } from '../../../libs/test-kit/src/redis.js';

const PAGE = 'durable-work/choosing-a-store.md';
const BothQueues = fromManual(PAGE, 'BothQueues');
const bothStores = fromManual(PAGE, 'bothStores');
const startOtherQueue = fromManual(PAGE, 'startOtherQueue', {
  '@nestjs/core': {
    NestFactory: {
      createApplicationContext: (module) =>
        NestFactory.createApplicationContext(module, { logger: false, abortOnError: false }),
    },
  },
  'nestjs-breakwater/tools': { ToolsModule },
});

class Payments {
  runs = [];
  hasBug = true;

  @Tool('charge')
  async charge(ticket) {
    this.runs.push({ ticket });
    if (ticket === 'broken' && this.hasBug) throw new TypeError('A bug');
  }

  @Tool('render', { callback: { within: '1h' } })
  async render(ticket) {
    this.runs.push({ ticket, token: currentCall().callbackToken });
  }
}

/** Each app gets an instance of its own, and all of them share the state of `payments`. */
const providersOf = (payments) => [{ provide: Payments, useValue: Object.create(payments) }];

async function startAppOnQueue(jobs, payments = new Payments()) {
  const { app, resilience } = await startContext({
    resilience: { jobs },
    imports: [ToolsModule.register()],
    providers: providersOf(payments),
  });
  return { tools: app.get(ToolExecutor), resilience, close: () => app.close() };
}

/** A process with two queues. */
async function startProcess(mainJobs, otherJobs, payments) {
  const main = await startAppOnQueue(mainJobs, payments);
  const other = await startOtherQueue({ jobs: otherJobs }, providersOf(payments));
  let closed;
  const close = () => (closed ??= other.close().then(main.close));
  afterTest(close);
  const queues = new BothQueues(main.tools, other.get(ToolExecutor));
  const submit = async (tool, ticket) => (await queues.queueOf(ticket)).submit(tool, ticket, { ticket });
  const status = async (ticket) => (await queues.queueOf(ticket)).status(ticket);
  return { main, other, queues, submit, status, close };
}

describeWithPostgres('a move between PostgreSQL', () => {
  describeWithRedis('and Redis', () => {
    let postgres, redis;
    beforeAll(async () => {
      [postgres, redis] = await Promise.all([startPostgres('fsync=on'), RedisServer.start()]);
    });
    afterAll(() => Promise.all([postgres.stop(), redis.stop()]));

    const url = () => `postgres://test@127.0.0.1:${postgres.port}/postgres`;
    const SERVERS = {
      Redis: {
        jobs: (options) => bullJobs({ connection: redis.url, ...options }),
        store: (prefix) => redisStore(connect(redis), { prefix }),
      },
      PostgreSQL: {
        jobs: (options) => postgresJobs({ connection: url(), ...options }),
        store: (prefix) => postgresStore({ connection: url(), prefix }),
      },
    };

    describe.each([
      ['Redis', 'PostgreSQL'],
      ['PostgreSQL', 'Redis'],
    ])('from %s to %s', (from, to) => {
      it('runs each job once, and keeps its ticket, its callback and its dead letter', async () => {
        const [old, next] = [from, to].map((name) => SERVERS[name].jobs({ prefix: from }));
        const payments = new Payments();
        const before = await startAppOnQueue(SERVERS[from].jobs({ prefix: from, worker: false }));
        const waiting = Array.from({ length: 30 }, (_, number) => `waiting-${number}`);
        for (const ticket of [...waiting, 'broken']) await before.tools.submit('charge', ticket, { ticket });
        await before.tools.submit('render', 'old-render', { ticket: 'old-render' });
        await before.close();

        // Step 2 is rolling out, so a process of each deploy takes every request.
        const first = await startProcess(old, next, payments);
        const second = await startProcess(next, old, payments);
        for (const ticket of [...waiting, 'to-old']) await first.submit('charge', ticket);
        for (const ticket of [...waiting, 'to-old', 'to-next']) await second.submit('charge', ticket);
        await first.submit('charge', 'to-next');
        await second.submit('render', 'next-render');
        const tokenOf = (ticket) => payments.runs.find((run) => run.ticket === ticket)?.token;
        await until(() => tokenOf('old-render') && tokenOf('next-render'));
        expect(await first.queues.complete(tokenOf('next-render'), 'a picture')).toBe(true);
        await first.close();

        const backlog = () => second.other.get(ResilienceService).countBacklog();
        await until(async () => (await backlog()) === 1);
        expect(await second.queues.complete(tokenOf('old-render'), 'a picture')).toBe(true);
        const deadLetters = second.other.get(DeadLetters);
        const [letter] = await deadLetters.list();
        payments.hasBug = false;
        await deadLetters.replay(letter.id);
        await until(async () => (await backlog()) + (await second.main.resilience.countBacklog()) === 0);

        const tickets = [...waiting, 'broken', 'old-render', 'next-render', 'to-old', 'to-next'];
        const states = await Promise.all(tickets.map(async (ticket) => (await second.status(ticket)).state));
        expect(states).toEqual(tickets.map(() => 'succeeded'));
        expect(payments.runs.map(({ ticket }) => ticket).toSorted()).toEqual(
          [...tickets, 'broken'].toSorted(),
        );
        expect(await deadLetters.count()).toBe(0);
        await second.close();

        const after = await startAppOnQueue(next);
        expect((await after.tools.status('to-next')).state).toBe('succeeded');
      });

      it.each(ADAPTERS)('runs a key once, whichever deploy gets its repeat, on %s', async (adapter) => {
        const charges = [];
        @Controller()
        class Charges {
          @Post()
          @Idempotent({ key: ({ body }) => body.key })
          charge(@Body() { key }) {
            return { number: charges.push(key) };
          }
        }
        const storeOn = (name) => SERVERS[name].store(`${from}-${adapter}`);
        const deploy = (store) => startApp(adapter, { resilience: { store }, controllers: [Charges] });
        const onOld = await deploy(storeOn(from));
        const onBoth = await deploy(bothStores(storeOn(from), storeOn(to)));
        const onNext = await deploy(storeOn(to));
        async function send(app, key) {
          let answer;
          // An answer is stored just after it is sent.
          await until(async () => (answer = await app.post('/', { key })).status !== 409);
          return [answer.status, answer.body];
        }

        const pairs = [
          [onOld, onBoth],
          [onBoth, onOld],
          [onBoth, onNext],
          [onNext, onBoth],
        ];
        for (const [index, [one, another]] of pairs.entries()) {
          const answers = [
            await send(one, `key-${index}`),
            await send(another, `key-${index}`),
            await send(another, `key-${index}`),
          ];
          expect(answers).toEqual(answers.map(() => [201, { number: 2 * index + 1 }]));
          await Promise.all(
            [one, another, one, another].map((app) => app.post('/', { key: `race-${index}` })),
          );
          expect(await send(one, `race-${index}`)).toEqual([201, { number: 2 * index + 2 }]);
        }
        expect(charges).toHaveLength(2 * pairs.length);
      });
    });
  });
});
