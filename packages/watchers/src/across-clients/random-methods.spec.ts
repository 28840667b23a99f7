import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, quiet, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { createPolicy } from '../../../module/src/index.js';

const leaf = fc
  .constantFrom('select', 'select', 'insert', 'get', 'get', 'post', 'redis get', 'redis push')
  .map((kind) => ({ kind }));
const some = (step) => fc.array(step, { minLength: 1, maxLength: 3 });
const { step } = fc.letrec((tie) => ({
  step: fc.oneof(
    { maxDepth: 3 },
    { weight: 4, arbitrary: leaf },
    {
      weight: 3,
      arbitrary: fc.record({
        kind: fc.constantFrom('transaction', 'transaction', 'guarded', 'retried', 'all'),
        steps: some(tie('step')),
      }),
    },
  ),
}));
/** The nth leaf fails in the first run. A statement loses its connection; anything else finds its server down. */
const fault = fc.record({
  at: fc.nat(),
  how: fc.constantFrom('refused', 'refused', 'before', 'after', 'commit'),
});

/** Names each step, and notes the transaction that it is in. */
function numbered(steps, leaves = [], transaction = null, path = 'm') {
  const named = steps.map((each, index) => {
    const id = `${path}_${index}`;
    if (!each.steps) return leaves[leaves.push({ ...each, id, transaction }) - 1];
    const inner = numbered(
      each.steps,
      leaves,
      transaction ?? (each.kind === 'transaction' ? id : undefined),
      id,
    );
    return { ...each, id, steps: inner.named };
  });
  return { named, leaves };
}

describeWithRedis('random methods', () => {
  for (const [server, client] of [
    ['postgres', 'pg'],
    ['mariadb', 'mysql2'],
  ]) {
    describeWithDatabase(server, (database) => {
      it('never land an effect twice or a transaction in part, and are retried if they only read', async () => {
        const [http, redis, dead] = [
          await startServer(),
          connect(await startRedis()),
          `http://127.0.0.1:${await freePort()}`,
        ];
        const db = await SQL_CLIENTS[server][client](database.proxy.port, 30);
        afterTest(() => db.close());
        const retry = { delay: 2, budget: false };
        const [outer, guarded, retried] = [{ retry }, { bulkhead: {} }, { retry }].map((options) =>
          createPolicy({ ...options, logger: quiet }),
        );
        const seen = { retriedAfterUndoneWrite: 0, withheld: 0, onlyRead: 0 };

        const property = fc.asyncProperty(some(step), fault, async (steps, { at, how }) => {
          const { named, leaves } = numbered(steps);
          const [victim, running] = [leaves[at % leaves.length], []];
          let [hasFailed, runs] = [false, 0];

          async function perform({ kind, id, steps: inner }, query) {
            if (id === victim.id && !hasFailed) {
              hasFailed = true;
              const isSql = kind === 'select' || kind === 'insert';
              if (how === 'commit' && victim.transaction) database.proxy.cut('after', /COMMIT/);
              else if (isSql && (how === 'before' || how === 'after'))
                database.proxy.cut(how, new RegExp(`'${id}'`));
              else await fetch(dead);
            }
            const each = async (given) => {
              for (const next of inner) await perform(next, given);
            };
            const track = (work) => running[running.push(work) - 1];
            // Steps that share a transaction's connection must end before it does, with or without us.
            const together = async () => {
              const works = inner.map((next) => track(perform(next, query)));
              if (query) await Promise.allSettled(works);
              await Promise.all(works);
            };
            await {
              select: () => (query ?? db.query)(`select '${id}'`),
              insert: () => (query ?? db.query)(`insert into marks values ('${id}')`),
              get: () => fetch(http.url).then((response) => response.text()),
              post: () => fetch(http.url, { method: 'POST', body: id }).then((response) => response.text()),
              'redis get': () => redis.get(id),
              'redis push': () => redis.rpush('pushed', id),
              transaction: () => (query ? each(query) : db.transaction(each)),
              guarded: () => guarded.execute(() => each(query)),
              retried: () => retried.execute(() => each(query)),
              all: together,
            }[kind]();
          }

          const method = async () => {
            runs += 1;
            for (const next of named) await perform(next, undefined);
          };
          const succeeded = await outer.execute(method).then(
            () => true,
            () => false,
          );
          for (let settled = 0; settled < running.length;)
            await Promise.allSettled(running.slice(0, (settled = running.length)));

          const landed = [
            ...(await database.marks()),
            ...(await redis.lrange('pushed', 0, -1)),
            ...http.requests.filter(({ method: verb }) => verb === 'POST').map(({ body }) => body),
          ];
          http.reset();
          database.proxy.forgetCuts();
          await Promise.all([redis.del('pushed'), database.rows('delete from marks')]);

          const writes = leaves.filter(({ kind }) => ['insert', 'post', 'redis push'].includes(kind));
          const inTransactions = writes.filter(({ kind, transaction }) => kind === 'insert' && transaction);
          const partial = inTransactions.filter((one) =>
            inTransactions.some(
              (other) =>
                other.transaction === one.transaction &&
                landed.includes(one.id) !== landed.includes(other.id),
            ),
          );
          expect(landed).toEqual([...new Set(landed)]);
          expect(partial).toEqual([]);
          if (succeeded) expect(landed.toSorted()).toEqual(writes.map(({ id }) => id).toSorted());
          if (writes.length === 0) expect(succeeded).toBe(true);
          seen.onlyRead += Number(writes.length === 0);
          seen.withheld += Number(!succeeded);
          seen.retriedAfterUndoneWrite += Number(
            runs > 1 && inTransactions.some((write) => leaves.indexOf(write) <= leaves.indexOf(victim)),
          );
        });
        await fc.assert(property, { seed: Number(process.env.SEED ?? 13), numRuns: 250, endOnFailure: true });
        expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
      });
    });
  }
});
