import { expect, it } from '@jest/globals';
import { refused, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { Fallback, Retry } from '../../module/src/index.js';
import { bullJobs } from './index.js';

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

  it('is deferred under the key that its argument first had', async () => {
    const charged = [];
    let isDown = true;
    class Orders {
      @Fallback({ defer: true })
      @Retry({ idempotencyKey: (order: { id?: number }) => `order-${order.id}` })
      async charge(order) {
        const { id } = order;
        delete order.id;
        if (isDown) throw refused();
        charged.push(id);
      }
    }
    const jobs = bullJobs({ connection: (await startRedis()).url, prefix: 'test', retry: { delay: 20 } });
    const { app } = await startContext({ providers: [Orders], resilience: { jobs } });
    for (const id of [1, 2]) await app.get(Orders).charge({ id });
    isDown = false;
    await until(() => charged.length >= 2);
    expect(new Set(charged)).toEqual(new Set([1, 2]));
  });
});
