// Transfers under random timeouts, aborts, nested transactions and killed backends. Set SEED for another run.
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, quiet, sleep } from '../../../../libs/test-kit/src/fixtures.js';
import { SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { RequestScope } from '../../../core/src/context/request-scope.js';
import { runInScope } from '../../../core/src/context/scope.js';
import { createPolicy, currentCall } from '../../../module/src/index.js';

const [TRANSFERS, CALLERS, POOL_SIZE] = [300, 12, 4];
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

for (const [server, names] of Object.entries(CLIENTS)) {
  describeWithDatabase(server, (database) => {
    describe.each(names)('through %s', (name) => {
      it('every transfer is whole or absent, and only those with a fault of their own fail', async () => {
        const plans = fc.sample(plan, { seed: Number(process.env.SEED ?? 21), numRuns: TRANSFERS });
        const [retry, unlimited] = [{ retry: { delay: 1, budget: false } }, {}].map((options) =>
          createPolicy({ ...options, logger: quiet }),
        );
        const limited = Array.from(
          { length: 21 },
          (_, timeout) => timeout && createPolicy({ timeout, logger: quiet }),
        );
        const [db, killer, running] = [
          await SQL_CLIENTS[server][name](database.port, POOL_SIZE),
          await database.session(),
          [],
        ];
        afterTest(() => Promise.all([db.close(), killer.end()]));
        let killing = Promise.resolve();

        async function move(query, id, { fault, isNested, heedsSignal, pauses }) {
          const signal = heedsSignal ? currentCall().signal : undefined;
          await sleep(pauses[0]);
          await query(`insert into marks values ('debit ${id}')`);
          if (fault.startsWith('kill')) {
            const backend = idIn(await query(BACKEND[server]));
            await (killing = killing.then(() => killer.rows(KILL[server](backend))));
          }
          await sleep(pauses[1]);
          if (signal?.aborted) return;
          const credit = (on) => unlimited.execute(() => on(`insert into marks values ('credit ${id}')`));
          await (isNested ? query.nested(credit) : credit(query));
        }

        function transfer(id, given) {
          const policy = given.fault.endsWith('timeout') ? limited[given.limitMs] : unlimited;
          const signal = given.fault === 'abort' ? AbortSignal.timeout(given.limitMs) : undefined;
          const guard = (work) => policy.execute(() => running[running.push(work()) - 1], { signal });
          // A method that returns early in a transaction of its own would commit the half, with or without us.
          if (given.owns)
            return guard(() => db.transaction((query) => move(query, id, { ...given, heedsSignal: false })));
          return retry.execute(() => db.transaction((query) => guard(() => move(query, id, given))));
        }

        const [queue, outcomes] = [plans.entries(), []];
        const caller = async () => {
          for (const [id, given] of queue)
            [outcomes[id]] = await Promise.allSettled([
              runInScope(new RequestScope(), () => transfer(id, given)),
            ]);
        };
        await Promise.all(Array.from({ length: CALLERS }, caller));
        await Promise.allSettled(running);

        const marks = await database.marks();
        const results = plans.map((given, id) => ({
          ...given,
          ...outcomes[id],
          halves: ['debit', 'credit']
            .map((half) => marks.filter((each) => each === `${half} ${id}`).length)
            .join(),
        }));
        expect(results.filter(({ halves }) => halves !== '0,0' && halves !== '1,1')).toEqual([]);
        expect(results.filter(({ status, halves }) => status === 'fulfilled' && halves !== '1,1')).toEqual(
          [],
        );
        expect(
          results.filter(({ status, halves, owns }) => status === 'rejected' && !owns && halves !== '0,0'),
        ).toEqual([]);
        expect(results.filter(({ status, fault }) => status === 'rejected' && fault === 'none')).toEqual([]);
        expect(
          new Set(results.filter(({ status }) => status === 'rejected').map(({ fault }) => fault)).size,
        ).toBe(4);
      });
    });
  });
}
