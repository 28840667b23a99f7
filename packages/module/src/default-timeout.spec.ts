import { expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, Injectable } from '@nestjs/common';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { ClientProxyFactory, EventPattern, MessagePattern, Transport } from '@nestjs/microservices';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Queue, Worker } from 'bullmq';
import { firstValueFrom } from 'rxjs';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { afterTest, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { ADAPTERS, startApp, startContext, startMicroservice } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { currentCall, Retry } from './index.js';

/** Notes, by caller, whether a retried method has a limit of 30 s. */
@Injectable()
class Probe {
  readonly limits = {};
  @Retry() async note(caller) {
    const { remainingMs } = currentCall();
    return (this.limits[caller] =
      remainingMs === Infinity ? 'none' : `${Math.ceil(remainingMs / 10_000) * 10} s`);
  }
}

it.each(ADAPTERS)(
  'limits a call for an HTTP or GraphQL client, and none that starts after the answer (%s)',
  async (adapter) => {
    @Controller()
    @Resolver()
    class Routes {
      constructor(readonly probe: Probe) {}
      @Get() route() {
        setTimeout(() => void this.probe.note('afterwards'), 50);
        return this.probe.note('http');
      }
      @Query(() => String) field() {
        return this.probe.note('graphql');
      }
    }
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
    const { app, get, post } = await startApp(adapter, {
      imports,
      controllers: [Routes],
      providers: [Probe, Routes],
    });
    await Promise.all([get('/'), post('/graphql', { query: '{ field }' })]);
    await until(() => app.get(Probe).limits.afterwards);
    expect(app.get(Probe).limits).toEqual({ http: '30 s', graphql: '30 s', afterwards: 'none' });
  },
);

it("limits a call for a message's answer, and none for an event", async () => {
  const probe = new Probe();
  @Controller()
  class Handlers {
    @MessagePattern('ask') ask() {
      return probe.note('message');
    }
    @EventPattern('tell') tell() {
      return probe.note('event');
    }
  }
  const transport = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
  await startMicroservice(transport, { controllers: [Handlers] });
  const client = ClientProxyFactory.create(transport);
  afterTest(() => client.close());
  await Promise.all([firstValueFrom(client.send('ask', 1)), firstValueFrom(client.emit('tell', 1))]);
  await until(() => probe.limits.event);
  expect(probe.limits).toEqual({ message: '30 s', event: 'none' });
});

it('limits a cron job only if defaults.timeout says so', async () => {
  @Injectable()
  class Nightly {
    constructor(readonly probe: Probe) {}
    @Cron('0 0 1 1 *', { name: 'nightly' }) run() {
      return this.probe.note('cron');
    }
  }
  const limits = [];
  for (const resilience of [{}, { defaults: { timeout: '1m' } }]) {
    const { app } = await startContext({
      resilience,
      imports: [ScheduleModule.forRoot()],
      providers: [Probe, Nightly],
    });
    await app.get(SchedulerRegistry).getCronJob('nightly').fireOnTick();
    await until(() => app.get(Probe).limits.cron);
    limits.push(app.get(Probe).limits.cron);
  }
  expect(limits).toEqual(['none', '60 s']);
});

describeWithRedis('on a queue', () => {
  it('lets a BullMQ processor of 35 s run once, to its end', async () => {
    const connection = { host: '127.0.0.1', port: (await startRedis()).port };
    class Processor {
      runs = 0;
      @Retry() async process() {
        this.runs += 1;
        await sleep(35_000);
        return 'done';
      }
    }
    const { app, logs } = await startContext({ providers: [Processor] });
    const [queue, worker] = [
      new Queue('reports', { connection }),
      new Worker('reports', () => app.get(Processor).process(), { connection }),
    ];
    afterTest(() => Promise.all([queue.close(), worker.close()]));
    await queue.add('monthly', {}, { attempts: 3 });
    const result = await new Promise((resolve) =>
      worker.on('completed', (_job, value) => resolve(value)).on('failed', resolve),
    );
    expect([result, app.get(Processor).runs, logs.warnings]).toEqual([
      'done',
      1,
      [expect.stringContaining('has run for 30 s')],
    ]);
  });

  it('limits our own queued calls to 15 minutes', async () => {
    const [jobs, limits] = [await startJobsApp((await startRedis()).url), []];
    jobs.payments.behave = () =>
      limits.push(Math.ceil(currentCall().remainingMs / 60_000)) < 3 ? Promise.reject(refused()) : 'done';
    await jobs.payments.deferring();
    await until(() => limits.length === 3);
    expect(limits).toEqual([Infinity, Infinity, 15]);
  });
});
