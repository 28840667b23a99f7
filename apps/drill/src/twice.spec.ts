import { expect, it } from '@jest/globals';
import { describeWithPostgres } from '../../../libs/test-kit/src/postgres.js';
import { runProcess } from '../../../libs/test-kit/src/processes.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';

describeWithRedis('while processes are killed', () => {
  describeWithPostgres('counted in the database', () => {
    it('no key is charged twice, and every 2xx has its charge', async () => {
      const report = await runProcess('../../../apps/drill/src/repeat-requests');
      expect(report).toMatchObject({ keys: 2_000, chargedTwice: 0, paidWithNoCharge: 0, wrongAnswers: 0 });
      expect(report.kills).toBeGreaterThan(0);
    }, 240_000);

    it('each job that was committed to the outbox runs once, and no other runs', async () => {
      const report = await runProcess('../../../apps/drill/src/relay-outbox');
      expect(report).toMatchObject({
        committed: 1_333,
        ranTwice: 0,
        ranWithNoOrder: 0,
        neverRan: 0,
        rowsLeft: 0,
      });
    }, 240_000);
  });
});
