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
  });
});
