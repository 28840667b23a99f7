// What a fleet needs while it has workers of 0.3.0, which run only jobs and outbox rows of format 1.
// The fixture is a tenant's job that such a worker held until its `retry.for` had passed.
import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Queue, UnrecoverableError, Worker } from 'bullmq';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';
import { startAppOnQueue } from '../../../libs/test-kit/src/jobs-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { as, tenant } from '../../../libs/test-kit/src/tenants.js';
import { jobIdOf } from '../../bullmq/src/bull-job.js';
import { idOfTicket } from '../../durable/src/store/job-id.js';

const LEFT = JSON.parse(
  readFileSync(new URL('fixtures/tenant-job-after-0.3.0.json', import.meta.url), 'utf8'),
);
const plans = { order: () => ({ steps: { pay: { tool: 'charge' } } }) };
const tools = { sync: { queue: { key: () => 'k' } }, undo: { queue: { concurrency: 1 } } };

describeWithRedis('beside workers of 0.3.0', () => {
  async function open() {
    const { url, port } = await startRedis();
    const options = { connection: { host: '127.0.0.1', port }, prefix: '{test}' };
    const queue = new Queue('breakwater', options);
    afterTest(() => queue.close());
    return {
      queue,
      options,
      jobsWith: (more = {}) => bullJobs({ connection: url, prefix: 'test', ...more }),
    };
  }

  it('a job and its outbox row have format 2 only if such a worker would run it wrongly', async () => {
    const { queue, jobsWith } = await open();
    const outbox = { dialect: 'postgres', query: (_sql, [echo]) => [{ echo }] };
    const app = await startAppOnQueue(jobsWith({ worker: false, outbox }), { tenant, plans, tools });
    const submissions = {
      plain: (options) => app.tools.submit('charge', 1, options),
      tenant: (options) => as('acme', () => app.tools.submit('charge', 1, options)),
      key: (options) => app.tools.submit('sync', 1, options),
      concurrency: (options) => app.tools.submit('undo', 1, options),
      delay: (options) => app.tools.submit('charge', 1, { ...options, delay: '1h' }),
      deadline: (options) => app.tools.submitPlan('order', 1, { ...options, deadline: '1h' }),
    };
    for (const [ticket, submit] of Object.entries(submissions)) {
      let insert;
      await submit({ ticket });
      await submit({ ticket, transaction: (sql) => (insert = sql) });
      const { data } = await queue.getJob(jobIdOf(idOfTicket(ticket, ticket === 'tenant' ? 'acme' : null)));
      const format = ticket === 'plain' ? 1 : 2;
      expect([ticket, data.format, insert]).toEqual([
        ticket,
        format,
        expect.stringContaining(`values ($1, ${format},`),
      ]);
    }
  });

  it('an app with no tenant option stores a job as 0.3.0 did', async () => {
    const { queue, jobsWith } = await open();
    const app = await startAppOnQueue(jobsWith({ worker: false }));
    await as('acme', () => app.tools.submit('charge', 1, { ticket: 'a' }));
    expect((await queue.getJob('t-YQ')).data).toStrictEqual({
      format: 1,
      ticket: 'a',
      kind: 'tool',
      name: 'charge',
      args: [{ value: 1 }],
      idempotencyKey: expect.any(String),
      keyUses: [],
    });
  });

  it("a tenant's job that one gave up is replayed as its tenant", async () => {
    const { queue, options, jobsWith } = await open();
    await queue.add(LEFT.data.name, LEFT.data, { jobId: LEFT.id });
    await queue.addJobLog(LEFT.id, LEFT.log[0]);
    const worker = new Worker('breakwater', null, options);
    await (await worker.getNextJob('lock')).moveToFailed(new UnrecoverableError(LEFT.failed), 'lock');
    await worker.close();

    const { deadLetters, reach } = await startAppOnQueue(jobsWith(), { tenant, behave: tenant.current });
    const [letter] = await deadLetters.list();
    expect(letter).toMatchObject({
      tenant: 'acme',
      ticket: 'given-up',
      reason: 'not-runnable',
      mayHaveHappened: false,
    });
    await deadLetters.replay(letter.id);
    expect((await as('acme', () => reach('given-up', ['succeeded']))).result).toBe('acme');
  });
});
