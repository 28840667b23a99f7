// Transfers under random timeouts, aborts, nested transactions and killed backends. Set SEED for another run.
// With `protectClients`, the servers also restart and freeze.
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { Controller, Param, Post } from '@nestjs/common';
import fc from 'fast-check';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, quiet, sleep, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { RequestScope } from '../../../core/src/context/request-scope.js';
import { runInScope } from '../../../core/src/context/scope.js';
import { createPolicy, currentCall, ResilienceService } from '../../../module/src/index.js';

const [TRANSFERS, CALLERS, POOL_SIZE] = [300, 12, 4];
/** How many transfers begin between one outage and the next. */
const BETWEEN_OUTAGES = 50;
const CLIENTS = { postgres: ['pg', 'TypeORM', 'Drizzle', 'Prisma'], mariadb: ['mysql2', 'TypeORM'] };
const BACKEND = { postgres: 'select pg_backend_pid() as id', mariadb: 'select connection_id() as id' };
const KILL = { postgres: (id) => `select pg_terminate_backend(${id}, 5000)`, mariadb: (id) => `kill ${id}` };

const plan = fc.record({
  fault: fc.constantFrom('none', 'none', 'timeout', 'timeout', 'abort', 'kill', 'kill and timeout'),
  /** Whether the guarded method begins the transaction, or runs in its caller's. */
  owns: fc.boolean(),
  isNested: fc.boolean(),
  heedsSignal: fc.boolean(),
  pauses: fc.array(fc.nat(12), { minLength: 2, maxLength: 2 }),
  limitMs: fc.integer({ min: 1, max: 20 }),
});

/** Each client has its own shape of result. */
const idIn = (result) => Number(/"id":"?(\d+)/.exec(JSON.stringify(result.rows ?? result[0]))[1]);

const countOf = (list, item) => list.filter((each) => each === item).length;

/** One seeded run of transfers through one client. */
class Bank {
  private readonly retry = createPolicy({ retry: { delay: 1, budget: false }, logger: quiet });
  private readonly unlimited = createPolicy({ logger: quiet });
  private readonly limited = Array.from(
    { length: 21 },
    (_, timeout) => timeout && createPolicy({ timeout, logger: quiet }),
  );
  private readonly running = [];
  private killing = Promise.resolve();

  private constructor(
    private readonly plans,
    private readonly database,
    readonly db,
    private killer,
  ) {}

  static async open(database, client, transfers = TRANSFERS) {
    const plans = fc.sample(plan, { seed: Number(process.env.SEED ?? 21), numRuns: transfers });
    const db = await SQL_CLIENTS[database.server][client](database.port, POOL_SIZE);
    const bank = new Bank(plans, database, db, await database.session());
    afterTest(() => Promise.all([db.close(), bank.killer.end()]));
    return bank;
  }

  /** Makes a request for each plan, and gives each plan with its outcome. */
  async run(request = (id) => runInScope(new RequestScope(), () => this.transfer(id))) {
    const [queue, outcomes] = [this.plans.keys(), []];
    const caller = async () => {
      for (const id of queue) [outcomes[id]] = await Promise.allSettled([request(id)]);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    await Promise.allSettled(this.running);

    const marks = await this.database.marks();
    return this.plans.map((given, id) => ({
      id,
      ...given,
      ...outcomes[id],
      halves: ['debit', 'credit'].map((half) => countOf(marks, `${half} ${id}`)).join(),
    }));
  }

  transfer(id) {
    const { db, running } = this;
    const given = this.plans[id];
    const policy = given.fault.endsWith('timeout') ? this.limited[given.limitMs] : this.unlimited;
    const signal = given.fault === 'abort' ? AbortSignal.timeout(given.limitMs) : undefined;
    const guard = (work) => policy.execute(() => running[running.push(work()) - 1], { signal });
    // A method that returns early in a transaction of its own would commit the half, with or without us.
    if (given.owns)
      return guard(() => db.transaction((query) => this.move(query, id, { ...given, heedsSignal: false })));
    return this.retry.execute(() => db.transaction((query) => guard(() => this.move(query, id, given))));
  }

  /** Kills no backend while `outage` runs, since that may end the session which does the killing. */
  withoutKills(outage) {
    return (this.killing = this.killing.then(async () => {
      await this.killer.end();
      await outage();
      this.killer = await this.database.session();
    }));
  }

  private async move(query, id, { fault, isNested, heedsSignal, pauses }) {
    const signal = heedsSignal ? currentCall().signal : undefined;
    await sleep(pauses[0]);
    await query(`insert into marks values ('debit ${id}')`);
    if (fault.startsWith('kill')) await this.killBackendOf(query);
    await sleep(pauses[1]);
    if (signal?.aborted) return;
    const credit = (on) => this.unlimited.execute(() => on(`insert into marks values ('credit ${id}')`));
    await (isNested ? query.nested(credit) : credit(query));
  }

  private async killBackendOf(query) {
    const { killer, database } = this;
    const backend = idIn(await query(BACKEND[database.server]));
    // After a restart, the same id may be that of another transfer's backend.
    const kill = () => killer === this.killer && killer.rows(KILL[database.server](backend));
    await (this.killing = this.killing.then(kill));
  }
}

function expectWholeOrAbsent(results) {
  expect(results.filter(({ halves }) => halves !== '0,0' && halves !== '1,1')).toEqual([]);
  expect(results.filter(({ status, halves }) => status === 'fulfilled' && halves !== '1,1')).toEqual([]);
}

const rejectedIn = (results) => results.filter(({ status }) => status === 'rejected');

/** An app whose holds are long, so that a slow machine's restart fits. It runs any work as an HTTP request. */
async function startProtectedApp() {
  const handlers = [];
  @Controller()
  class WorkController {
    @Post(':index')
    handle(@Param('index') index: string) {
      return handlers[index]();
    }
  }
  const resilience = { protectClients: { databaseHold: '1m', httpHold: '1m', frozenAfter: '1s' } };
  const { app, post } = await startApp('fastify', { resilience, controllers: [WorkController] });

  const actions = [];
  app.get(ResilienceService).events$.subscribe((event) => {
    if (event.type === 'protection') actions.push(`${event.action} ${event.server}`);
  });
  async function inRequest(work) {
    let outcome;
    await post(`/${handlers.push(() => (outcome = work())) - 1}`);
    return outcome;
  }
  return { actions, inRequest };
}

for (const [server, names] of Object.entries(CLIENTS)) {
  describeWithDatabase(server, (database) => {
    describe.each(names)('through %s', (name) => {
      it('every transfer is whole or absent, and only those with a fault of their own fail', async () => {
        const results = await (await Bank.open(database, name)).run();

        expectWholeOrAbsent(results);
        expect(rejectedIn(results).filter(({ halves, owns }) => !owns && halves !== '0,0')).toEqual([]);
        expect(rejectedIn(results).filter(({ fault }) => fault === 'none')).toEqual([]);
        expect(new Set(rejectedIn(results).map(({ fault }) => fault)).size).toBe(4);
      });
    });

    describeWithRedis('with protectClients, through restarts and freezes', () => {
      it.each(names)('%s leaves every transfer whole or absent, and nothing arrives twice', async (name) => {
        const { actions, inRequest } = await startProtectedApp();
        const kind = server === 'postgres' ? server : 'mysql';
        const [bank, redis, service] = [
          await Bank.open(database, name, 4 * BETWEEN_OUTAGES),
          await startRedis(),
          await startServer(),
        ];
        const cache = connect(redis);

        // Every tenth request loses the replies to its POST and its receipt, after both have arrived.
        const losesReplies = (id) => id % 10 === 0;
        const lossy = await SQL_CLIENTS[server][name](database.proxy.port, POOL_SIZE);
        afterTest(() => lossy.close());
        database.proxy.cutEvery('after', /'receipt \d/);
        service.always(({ body }) => (losesReplies(Number(body)) ? 'reset' : 'healthy'));

        const [inFlight, struck, made] = [new Set(), new Set(), { post: [], incr: [], receipt: [] }];
        /** Only the requests that are in flight while `stop` runs may fail because of it. */
        const strike = async (stop) => {
          for (const id of inFlight) struck.add(id);
          await stop();
          for (const id of inFlight) struck.add(id);
        };
        const OUTAGES = [
          () =>
            bank.withoutKills(async () => {
              await strike(() => database.running.shutDown());
              await sleep(200);
              await (server === 'postgres' ? database.running.startAgain() : database.running.restart());
            }),
          async () => {
            await strike(() => service.stop());
            await until(() => actions.includes('held http'));
            await service.listen();
          },
          async () => {
            for (const each of [database.running, redis]) each.freeze();
            // A request of its own, which only reads, shows when the freeze has been noticed.
            await Promise.allSettled([inRequest(() => bank.db.query('select 1'))]);
            for (const each of [database.running, redis]) each.thaw();
          },
        ];
        let outages = Promise.resolve();

        async function handle(id) {
          await bank.transfer(id);
          const receipts = losesReplies(id) ? lossy : bank.db;
          const effects = {
            post: () => fetch(service.url, { method: 'POST', body: `${id}` }).then((reply) => reply.text()),
            incr: () => cache.incr(`${id}`),
            receipt: () => receipts.query(`insert into marks values ('receipt ${id}')`),
          };
          for (const [effect, send] of Object.entries(effects))
            await send().then(
              () => made[effect].push(id),
              (error) => losesReplies(id) || Promise.reject(error),
            );
        }

        const results = await bank.run(async (id) => {
          const outage = id % BETWEEN_OUTAGES === 0 && OUTAGES[id / BETWEEN_OUTAGES - 1];
          if (outage) outages = outages.then(outage);
          inFlight.add(id);
          await inRequest(() => handle(id)).finally(() => inFlight.delete(id));
        });
        await outages;

        const [marks, counts] = [await database.marks(), await cache.mget(results.map(({ id }) => `${id}`))];
        const posts = service.requests.map(({ body }) => Number(body));
        const arrivals = {
          post: (id) => countOf(posts, id),
          incr: (id) => Number(counts[id]),
          receipt: (id) => countOf(marks, `receipt ${id}`),
        };
        expectWholeOrAbsent(results);
        for (const [effect, timesOf] of Object.entries(arrivals)) {
          const isWrong = ({ id }) => (made[effect].includes(id) ? timesOf(id) !== 1 : timesOf(id) > 1);
          expect({ [effect]: results.filter(isWrong) }).toEqual({ [effect]: [] });
        }

        const arrivedUnheard = (effect) =>
          results.some(({ id }) => losesReplies(id) && arrivals[effect](id) === 1);
        expect(['post', 'receipt'].map(arrivedUnheard)).toEqual([true, true]);

        const unstruck = rejectedIn(results).filter(({ id }) => !struck.has(id));
        expect(unstruck.filter(({ halves, owns }) => !owns && halves !== '0,0')).toEqual([]);
        // A request that has not reached the frozen server yet is cut, with nothing written.
        const wasCut = ({ reason, halves }) => halves === '0,0' && /answer a probe/.test(inspect(reason));
        const blameless = unstruck.filter(({ fault }) => fault === 'none');
        expect(blameless.filter((each) => !wasCut(each))).toEqual([]);
        expect(blameless.length).toBeLessThanOrEqual(countOf(actions, `cut ${kind}`));
        expect(actions).toEqual(expect.arrayContaining([`held ${kind}`, `cut ${kind}`, 'held http']));
      });
    });
  });
}
