import { expect, it } from '@jest/globals';
import { describeWithPgbouncer } from '../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres } from '../../../libs/test-kit/src/postgres.js';
import { runProcess } from '../../../libs/test-kit/src/processes.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';

async function expectEveryCallToEnd(store) {
  const report = await runProcess('../../../apps/drill/src/kill-workers', '160', '--store', store);
  expect(report).toMatchObject({ unfinished: 0, succeededUnseen: 0, idempotentDead: 0, chargedTwice: 0 });
  expect(report.succeeded + report.deadLetters).toBe(160);
  expect(Math.min(report.deadLetters, report.idempotentRepeated)).toBeGreaterThan(0);
  return report;
}

describeWithPostgres('with its workers killed again and again', () => {
  describeWithRedis('on Redis', () => {
    it('every call ends, and none that is not idempotent is made twice', async () => {
      await expectEveryCallToEnd('redis');
    });
  });

  describeWithPgbouncer('on PostgreSQL behind PgBouncer', () => {
    it('the same holds through a restart and a freeze of the database', async () => {
      expect(await expectEveryCallToEnd('pgbouncer')).toMatchObject({
        databaseRestarts: 1,
        databaseFreezes: 1,
      });
    }, 240_000);
  });
});
