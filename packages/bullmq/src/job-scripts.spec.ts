import { expect, it } from '@jest/globals';
import { Queue } from 'bullmq';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { jobIdOf } from './bull-job.js';

describeWithRedis('the script that adds a job', () => {
  it.each([
    ['critical', 1],
    ['normal', 2],
    ['background', 3],
  ])('stores a %s job and its duplicate as BullMQ does', async (name, priority) => {
    const { url, port } = await startRedis();
    const [{ tools }, redis] = [await startJobsApp(url, { worker: false }), connect({ url })];
    const queue = new Queue('breakwater', { connection: { host: '127.0.0.1', port }, prefix: '{peer}' });
    afterTest(() => queue.close());
    const [ticket, jobId] = ['é "a":1', jobIdOf('é "a":1')];
    for (let count = 0; count < 2; count++) {
      await tools.submit('charge', { text: '"🫖\n' }, { ticket, priority: name });
      const { data, timestamp } = await redis.hgetall(`{test}:breakwater:${jobId}`);
      await queue.add('charge', JSON.parse(data), { jobId, priority, timestamp: Number(timestamp) });
    }

    const storedUnder = async (prefix) => {
      const { opts, ...fields } = await redis.hgetall(prefix + jobId);
      const events = await redis.xrange(`${prefix}events`, '-', '+');
      return {
        fields,
        options: { ...JSON.parse(opts), timestamp: undefined },
        ready: await redis.zrange(`${prefix}prioritized`, '0', '-1', 'WITHSCORES'),
        marker: await redis.zrange(`${prefix}marker`, '0', '-1', 'WITHSCORES'),
        events: events.map(([, event]) => event),
      };
    };
    expect(await storedUnder('{test}:breakwater:')).toEqual(await storedUnder('{peer}:breakwater:'));
  });
});
