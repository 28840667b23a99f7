import { expect, it } from '@jest/globals';
import { describeWithPostgres } from '../../../libs/test-kit/src/postgres.js';
import { runProcess } from '../../../libs/test-kit/src/processes.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';

describeWithRedis('through five rolling deploys', () => {
  describeWithPostgres('whose workers close their pool', () => {
    it('each job runs exactly once, and none becomes a dead letter', async () => {
      const report = await runProcess('../../../apps/drill/src/roll-workers');
      expect(report).toMatchObject({ runs: 1_000, jobsDone: 1_000, deadLetters: 0 });
      expect(report.releasesThatWorked).toBeGreaterThan(3);
    });
  });
});
