import { expect, it } from '@jest/globals';
import { refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

describeWithRedis('a method that changes its argument and fails', () => {
  it('is deferred, and tried again by its job, with the argument that it began with', async () => {
    const seen = [];
    const behave = ({ args: [order] }) => {
      seen.push(order.lines.pop());
      if (seen.length < 3) throw refused();
    };
    const { payments } = await startJobsApp((await startRedis()).url, { behave });
    expect(await payments.deferring({ lines: ['kettle'] })).toBe('queued');
    await until(() => seen.length >= 3);
    expect(seen).toEqual(['kettle', 'kettle', 'kettle']);
  });
});
