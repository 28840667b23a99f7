import { expect, it, jest } from '@jest/globals';
import { Controller, Get, Injectable, SetMetadata } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import {
  advance,
  afterTest,
  hang,
  outage,
  refused,
  until,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

const permutations = (items) =>
  items.length === 0
    ? [[]]
    : items.flatMap((item, index) => permutations(items.toSpliced(index, 1)).map((rest) => [item, ...rest]));

it('behaves the same in all 120 orders of five decorators', async () => {
  const classes = permutations([
    Fallback({ value: 'fallback' }),
    Retry({ idempotent: true, delay: 10, jitter: 0 }),
    CircuitBreaker({ consecutiveFailures: 3, openFor: '1h' }),
    Bulkhead({ maxConcurrent: 2 }),
    Timeout({ attempt: 100, total: 1_000 }),
  ]).map(([a, b, c, d, e]) => {
    class Client {
      @a @b @c @d @e async call() {
        if (currentCall().attempt === 1) return hang();
        throw outage();
      }
    }
    return Client;
  });
  const { app, resilience } = await startContext({ providers: classes });
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());

  const stories = [];
  for (const Client of classes) {
    const [story, start] = [[], performance.now()];
    const listening = resilience.events$.subscribe(
      ({ type }) => type !== 'attempt' && story.push(`${type}@${performance.now() - start}`),
    );
    const first = watch(app.get(Client).call());
    await advance(200);
    story.push(first.value, await app.get(Client).call());
    listening.unsubscribe();
    stories.push(story.join(' '));
  }
  expect(stories).toHaveLength(120);
  expect([...new Set(stories)]).toEqual([
    'timeout@100 retry@100 retry@110 circuit@130 failure@130 fallback@130 rejected@200 failure@200 fallback@200 fallback fallback',
  ]);
});

const thirdAttempt = () => {
  if (currentCall().attempt < 3) throw outage();
  return { attempt: 3 };
};

it.each(ADAPTERS)(
  'keeps a route above and below @Retry, and takes a GET to be idempotent (%s)',
  async (adapter) => {
    @Controller()
    class Routes {
      @Retry({ delay: 1 }) @Get('above') @SetMetadata('role', 'admin') async above() {
        return thirdAttempt();
      }
      @SetMetadata('role', 'admin') @Get('below') @Retry({ delay: 1 }) async below() {
        return thirdAttempt();
      }
    }
    const { get } = await startApp(adapter, { controllers: [Routes] });
    for (const name of ['above', 'below']) {
      expect((await get(`/${name}`)).body).toEqual({ attempt: 3 });
      expect(Reflect.getMetadata('role', Routes.prototype[name])).toBe('admin');
      expect(Routes.prototype[name].name).toBe(name);
    }
  },
);

it('keeps @Cron and @OnEvent, above and below', async () => {
  const done = [];
  const secondAttempt = (name) => (currentCall().attempt === 1 ? Promise.reject(refused()) : done.push(name));
  @Injectable()
  class Jobs {
    @Retry({ delay: 1 }) @Cron('0 0 1 1 *', { name: 'a' }) async a() {
      await secondAttempt('a');
    }
    @Cron('0 0 1 1 *', { name: 'b' }) @Retry({ delay: 1 }) async b() {
      await secondAttempt('b');
    }
    @Retry({ delay: 1 }) @OnEvent('paid') async c() {
      await secondAttempt('c');
    }
    @OnEvent('paid') @Retry({ delay: 1 }) async d() {
      await secondAttempt('d');
    }
  }
  const { app } = await startContext({
    imports: [ScheduleModule.forRoot(), EventEmitterModule.forRoot()],
    providers: [Jobs],
  });
  for (const job of app.get(SchedulerRegistry).getCronJobs().values()) await job.fireOnTick();
  app.get(EventEmitter2).emit('paid');
  await until(() => done.length === 4);
  expect(done.toSorted()).toEqual(['a', 'b', 'c', 'd']);
});

it("makes one chain when another library's wrapper stands between two decorators", async () => {
  const Traced = () => (_target, _key, descriptor) => {
    const inner = descriptor.value;
    descriptor.value = async function (...args) {
      return `traced ${await inner.apply(this, args)}`;
    };
  };
  class Client {
    @Retry({ delay: 1 }) @Traced() @Fallback({ value: 'fallback' }) async call() {
      if (currentCall().attempt === 1) throw refused();
      return 'real';
    }
  }
  const { app } = await startContext({ providers: [Client] });
  expect(await app.get(Client).call()).toBe('traced real');
});
