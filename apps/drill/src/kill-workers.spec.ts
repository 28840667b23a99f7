import { expect, it } from '@jest/globals';
import { runProcess } from '../../../libs/test-kit/src/processes.js';
import { describeWithRedis } from '../../../libs/test-kit/src/redis.js';

describeWithRedis('with its workers killed again and again', () => {
  it('every call ends, and none that is not idempotent is made twice', async () => {
    const report = await runProcess('../../../apps/drill/src/kill-workers', '160');
    expect(report).toMatchObject({ unfinished: 0, succeededUnseen: 0, idempotentDead: 0, chargedTwice: 0 });
    expect(report.succeeded + report.deadLetters).toBe(160);
    expect(Math.min(report.deadLetters, report.idempotentRepeated)).toBeGreaterThan(0);
  });
});
