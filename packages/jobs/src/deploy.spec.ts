import { expect, it } from '@jest/globals';
import { Module } from '@nestjs/common';
import { Queue } from 'bullmq';
import {
  afterTest,
  failureOf,
  hang,
  sleep,
  startServer,
  until,
} from '../../../libs/test-kit/src/fixtures.js';
import { jobsAt, startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { startContext } from '../../../libs/test-kit/src/nest-app.js';
import { startProcess } from '../../../libs/test-kit/src/processes.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';
import { connect, describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { currentCall } from '../../core/src/index.js';
import { jobIdOf } from '../../bullmq/src/bull-job.js';
import { whyItForgets } from '../../redis/src/durability.js';
import { Tool, ToolExecutor, ToolsModule } from '../../tools/src/index.js';

describeOnEachQueue('at shutdown', () => {
  it('the worker has drained before any provider is destroyed', async () => {
    const order = [];
    class Database {
      @Tool('write') async write() {
        order.push('began');
        await sleep(100);
        order.push('ended');
      }
      onModuleDestroy() {
        order.push('destroyed');
      }
    }
    @Module({ providers: [Database] })
    class Feature {}
    const { app } = await startContext({
      resilience: { jobs: jobsAt((await startQueue()).url) },
      imports: [Feature, ToolsModule.register()],
      providers: [{ provide: 'root', useValue: { onModuleDestroy: () => order.push('destroyed') } }],
    });
    await app.get(ToolExecutor).submit('write');
    await until(() => order.length > 0);
    await app.close();
    expect(order).toEqual(['began', 'ended', 'destroyed', 'destroyed']);
  });

  it('a job that outlasts drainFor is aborted, and runs again only if it is idempotent', async () => {
    const { url } = await startQueue();
    const [old, signals] = [await startJobsApp(url, { drainFor: 50 }), []];
    old.payments.behave = () => signals.push(currentCall().signal) && hang();
    for (const tool of ['sync', 'charge']) await old.tools.submit(tool, 1, { ticket: tool });
    await until(() => signals.length === 2);
    await old.close();
    const { reach, deadLetters, payments } = await startJobsApp(url);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
    expect([(await reach('sync')).state, payments.runs.length]).toEqual(['succeeded', 1]);
    expect(await deadLetters.list()).toMatchObject([
      { id: 'charge', reason: 'in-doubt', mayHaveHappened: true },
    ]);
  });

  it('a worker leaves a tool that it does not know to one that does', async () => {
    const { url } = await startQueue();
    await startContext({
      resilience: { jobs: jobsAt(url, { retry: { delay: 20 } }) },
    });
    const web = await startJobsApp(url, { worker: false });
    const { ticket } = await web.tools.submit('charge');
    await until(async () => (await web.tools.status(ticket)).waitingFor?.reason === 'worker');
    expect((await (await startJobsApp(url)).reach(ticket)).state).toBe('succeeded');
    // Nest has one logger for the process, which is that of the app that started last.
    expect(web.logs.warnings).toEqual([expect.stringContaining('no tool named charge')]);
  });
});

describeWithRedis('a fault', () => {
  it.each([
    [['--appendonly', 'no'], 'set appendonly yes'],
    [['--maxmemory', '100mb', '--maxmemory-policy', 'allkeys-lru'], 'set it to noeviction'],
  ])('in a Redis with %j stops the start, unless it is volatile', async (flags, fix) => {
    const { url } = await startRedis(...flags, '--rename-command', 'CONFIG', '');
    await expect(startJobsApp(url)).rejects.toThrow(fix);
    const { tools, reach } = await startJobsApp(url, { volatile: true });
    expect((await reach((await tools.submit('charge')).ticket)).state).toBe('succeeded');
  });

  it.each(['eviction', 'optimistic-volatile'])(
    'in a server whose policy is %s stops the start',
    async (policy) => {
      const report = `maxmemory:0\r\nmaxmemory_policy:${policy}\r\n`;
      expect(await whyItForgets({ info: async () => report })).toContain(`its maxmemory-policy is ${policy}`);
    },
  );

  it('is a ticket that is used again for something else', async () => {
    const { tools, payments, reach } = await startJobsApp((await startRedis()).url);
    const submit = (tool, input) => tools.submit(tool, input, { ticket: 'a' });
    await submit('charge', { cents: 5, card: 'x' });
    await submit('charge', { card: 'x', cents: 5, note: undefined });
    await reach('a');
    for (const other of [
      submit('charge', { cents: 6, card: 'x' }),
      submit('undo', { cents: 5, card: 'x' }),
    ].map(failureOf))
      expect(await other).toMatchObject({ status: 409, code: 'TICKET_REUSED' });
    expect(payments.runs).toHaveLength(1);
  });

  it("is none if the connection has a keyPrefix, or someone adds to a job's log", async () => {
    const { url, port } = await startRedis();
    const connection = { url, keyPrefix: 'team:' };
    const web = await startJobsApp(connection, { worker: false });
    await web.tools.submit('charge', 1, { ticket: 'a' });
    const queue = new Queue('breakwater', { connection: { host: '127.0.0.1', port }, prefix: 'team:{test}' });
    afterTest(() => queue.close());
    for (const line of ['checked by hand', 'null', '{"type":"note"}'])
      await (await queue.getJob(jobIdOf('a'))).log(line);
    expect((await (await startJobsApp(connection)).reach('a')).state).toBe('succeeded');
  });

  it('that drops the connection loses no job, even if the client is told not to resend', async () => {
    const redis = await startRedis();
    const admin = connect(redis);
    const { tools, reach, payments } = await startJobsApp({
      url: redis.url,
      autoResendUnfulfilledCommands: false,
    });
    payments.behave = async () => {
      // The note of its end is sent, held by the pause, and cut off.
      await admin.client('PAUSE', 300, 'WRITE');
      setTimeout(() => void admin.client('KILL', 'TYPE', 'normal'), 100);
    };
    expect([(await reach((await tools.submit('charge')).ticket)).state, payments.runs.length]).toEqual([
      'succeeded',
      1,
    ]);
  });

  it('is none if a result is too large to keep', async () => {
    const { tools, reach, payments } = await startJobsApp((await startRedis()).url, { maxBytes: 100 });
    payments.behave = () => 'x'.repeat(1_000);
    expect(await reach((await tools.submit('charge')).ticket)).toEqual({
      state: 'succeeded',
      isResultDropped: true,
    });
  });
});

describeWithRedis('a worker process', () => {
  async function start() {
    const [{ url }, dependency] = [await startRedis(), await startServer()];
    const web = await startJobsApp(url, { worker: false });
    return { web, url, dependency, startWorker: () => startProcess('faulty-worker', url, dependency.url) };
  }

  it('that a job kills five times makes it a dead letter, and not those that ran beside it', async () => {
    const { web, startWorker } = await start();
    for (const input of ['slow 1', 'kill', 'slow 2'])
      await web.tools.submit('sync', input, { ticket: input });
    let deaths = 0;
    const keepOneRunning = () =>
      startWorker().once('exit', (code) => code === 9 && ++deaths && keepOneRunning());
    keepOneRunning();
    const states = [];
    for (const ticket of ['kill', 'slow 1', 'slow 2']) states.push((await web.reach(ticket)).state);
    expect([deaths, states]).toEqual([5, ['dead', 'succeeded', 'succeeded']]);
    expect(await web.deadLetters.get('kill')).toMatchObject({ reason: 'worker-deaths' });
  });

  it.each([
    ['stall, then charge', 'dead', 0],
    ['charge, then stall', 'succeeded', 1],
    ['charge, then stall and wait', 'succeeded', 1],
  ])('that outlives its lock in "%s" ends as %s, with %i charges', async (input, state, charges) => {
    const { web, url, dependency, startWorker } = await start();
    const worker = startWorker();
    const messages = [];
    worker.on('message', (message) => messages.push(message));
    await web.tools.submit('charge', input, { ticket: 'a' });
    await until(() => messages.includes('stalling'));
    worker.kill('SIGSTOP');
    await startJobsApp(url, { lockDuration: 300 });
    await web.reach('a', ['dead']);
    worker.kill('SIGCONT');
    await until(() => messages.includes('over'));
    expect([(await web.reach('a', [state])).state, dependency.calls]).toEqual([state, charges]);
  });
});
