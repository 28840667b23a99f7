import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { afterTest, failureOf, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import {
  fakeIntervals,
  passSeconds,
  startFailover,
  startProxiedCluster,
  startProxiedRedis,
  startSentinel,
} from '../../../libs/test-kit/src/redis-faults.js';
import { connect, describeWithRedis } from '../../../libs/test-kit/src/redis.js';

const SILENCE = 'Redis was silent for 30 s';

/** A queue whose next job stays in its tool until `finish` is called. */
async function startWithRunningJob(connection, options = {}) {
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const app = await startJobsApp(connection, { behave: () => finished, ...options });
  const { ticket } = await app.tools.submit('charge', { order: 1 });
  await until(() => app.payments.runs.length === 1);
  return { ...app, ticket, finish: () => finish('paid') };
}

async function expectNewJobToRun({ tools, reach }) {
  const { ticket } = await tools.submit('charge', { order: 2 });
  expect((await reach(ticket)).state).toBe('succeeded');
}

describeWithRedis('a queue whose primary becomes a replica', () => {
  it.each([
    ['a URL', ({ url }) => url],
    [
      'options that never reconnect',
      ({ proxy }) => ({ host: '127.0.0.1', port: proxy.port, retryStrategy: null }),
    ],
    ['a client', (failover) => connect(failover)],
  ])('records the running job and takes new ones, given %s', async (_, connectionTo) => {
    const failover = await startFailover();
    const app = await startWithRunningJob(connectionTo(failover));
    await failover.promote();
    failover.moveName();
    app.finish();

    await expectNewJobToRun(app);
    expect(await app.reach(app.ticket)).toMatchObject({ state: 'succeeded', result: 'paid' });
    expect(app.payments.runs.map(({ args }) => args)).toEqual([[{ order: 1 }], [{ order: 2 }]]);
  });

  it('asks Sentinel for the new primary', async () => {
    const failover = await startFailover();
    const sentinel = await startSentinel(failover.primary);
    const app = await startJobsApp(sentinel.options);
    await expectNewJobToRun(app);
    await failover.promote();
    await sentinel.pointTo(failover.replica);
    await expectNewJobToRun(app);
  });

  it('reconnects once a second while the name still leads to the replica, and says why', async () => {
    const failover = await startFailover();
    const { tools, logs } = await startJobsApp(failover.url, { worker: false });
    await failover.promote();
    const [acceptedBefore, startedAt] = [failover.proxy.accepted, performance.now()];
    const { name, ticket } = await failureOf(tools.submit('charge', {}));
    expect(name).toBe('QueueUnavailableException');
    expect(failover.proxy.accepted - acceptedBefore).toBeLessThan(
      2 + (performance.now() - startedAt) / 1_000,
    );
    expect(logs.warnings.join()).toContain('READONLY');

    // The job still waits to be sent, so the replica must not be asked, and report it as unknown.
    const status = tools.status(ticket);
    const { accepted } = failover.proxy;
    await until(() => failover.proxy.accepted > accepted);
    failover.moveName();
    expect((await status).state).toBe('queued');
  });
});

describeWithRedis('a queue whose connections go silent', () => {
  const passSilence = ({ logs }) => passSeconds(40, () => logs.warnings.join().includes(SILENCE));

  it.each([
    ['one server', async () => startProxiedRedis().then(({ proxy, url }) => ({ proxy, connection: url }))],
    [
      'a cluster',
      async () => {
        const { proxy, nodes, options } = await startProxiedCluster();
        return { proxy, connection: new Cluster(nodes, { ...options, lazyConnect: true }) };
      },
    ],
  ])('records the running job once, on %s', async (_, start) => {
    const { proxy, connection } = await start();
    fakeIntervals();
    const app = await startWithRunningJob(connection, { concurrency: 1 });
    proxy.silence();
    app.finish();
    await passSilence(app);
    // The worker's other connection may have had its last answer a tick later.
    await passSeconds(3);

    expect(await app.reach(app.ticket)).toMatchObject({ state: 'succeeded', result: 'paid' });
    await expectNewJobToRun(app);
    expect(app.payments.runs).toHaveLength(2);
  });

  it('waits 30 s, and does not send a job again whose submit has failed', async () => {
    const { proxy, url } = await startProxiedRedis();
    fakeIntervals();
    const app = await startJobsApp(url, { worker: false });
    await app.deadLetters.count();
    await passSeconds(40);
    proxy.silence();
    const submitted = failureOf(app.tools.submit('charge', {}));
    await passSeconds(29);
    expect(proxy.accepted).toBe(1);

    await passSilence(app);
    const { name, ticket } = await submitted;
    expect(name).toBe('QueueUnavailableException');
    expect((await failureOf(app.tools.status(ticket))).status).toBe(404);
    expect(proxy.accepted).toBe(2);
  });

  it('starts though its first connections are never answered, and works once new ones are', async () => {
    const { proxy, url } = await startProxiedRedis();
    proxy.silence({ newConnections: true });
    fakeIntervals();
    const app = await startJobsApp(url, { volatile: true });
    await until(() => proxy.accepted === 2);
    proxy.resume();
    await passSeconds(40, () => proxy.accepted === 4);
    await expectNewJobToRun(app);
  });

  it('closes in time, and leaves no connection open', async () => {
    const { proxy, url } = await startProxiedRedis();
    const opened = jest.spyOn(Redis.prototype, 'connect');
    afterTest(() => opened.mockRestore());
    const app = await startWithRunningJob(url, { drainFor: 0 });
    proxy.silence({ newConnections: true });
    app.finish();
    await app.close();

    expect(opened.mock.contexts.length).toBeGreaterThanOrEqual(2);
    await until(() => opened.mock.contexts.every(({ stream }) => stream.destroyed));
    const { accepted } = proxy;
    await sleep(300);
    expect(proxy.accepted).toBe(accepted);
  });
});

describeWithRedis('a queue whose answers are lost', () => {
  it.each([
    ['the job', /"format"/],
    ['the start of its call', /"began"/],
    ['the end of its call', /"ended"/],
  ])('runs a job once, though %s is sent again', async (_, pattern) => {
    const { proxy, url } = await startProxiedRedis();
    const app = await startJobsApp(url, { lockDuration: '2s' });
    proxy.cut('after', pattern);
    await expectNewJobToRun(app);
    expect([app.payments.runs.length, proxy.accepted > 2]).toEqual([1, true]);
  });
});

describeWithRedis('a queue on a cluster whose first handshake fails', () => {
  it('finishes jobs once it has reconnected', async () => {
    const { proxy, nodes, options } = await startProxiedCluster();
    // One for the queue's connection, and one for the connection on which the worker waits.
    for (let cuts = 0; cuts < 2; cuts++) proxy.cut('before', /cluster\s+\$4\s+info/i);
    await expectNewJobToRun(await startJobsApp(new Cluster(nodes, { ...options, lazyConnect: true })));
  });
});
