// A timer keeps the async context of the run that set it, so any link from a run to the one before keeps them all.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { defer, lastValueFrom, Observable } from 'rxjs';
import { afterTest, gate, outage, sleep } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Bulkhead,
  CircuitBreaker,
  Coalesce,
  currentCall,
  detached,
  Fallback,
  Hedge,
  RateLimit,
  ResilienceService,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const RUNS = 14;
/** The first run, the one that is under way, and the one or two whose timers began it. */
const MAX_KEPT = 5;

const POLICIES = {
  retry: () => [Retry({ idempotent: true, maxAttempts: 1 })],
  breaker: () => [CircuitBreaker({ minimumCalls: 100, consecutiveFailures: 100 })],
  bulkhead: () => [Bulkhead()],
  timeout: () => [Timeout({ attempt: '1m', total: '2m' })],
  'rate limit': () => [RateLimit({ limit: 1_000, per: '1s' })],
  fallback: () => [Fallback({ value: 1 })],
  stale: () => [Fallback({ stale: { key: () => 'one' } })],
  coalesce: () => [Coalesce({ key: ({ number }) => String(number) })],
  hedge: () => [Hedge({ after: '1m', idempotent: true })],
};

const later = (next) => setTimeout(() => next(), 2);
const BODIES = {
  'sets a timer': async (next) => sleep(1).then(() => void later(next)),
  'sets a detached timer': async (next) => sleep(1).then(() => void detached(() => later(next))),
  'starts it before it ends': async (next) =>
    sleep(1)
      .then(next)
      .then(() => sleep(0)),
  'reads its key and signal': async (next) => {
    const { idempotencyKey, signal } = currentCall();
    await sleep(1);
    later(next);
    return [idempotencyKey, signal];
  },
  'throws at once': async (next) => {
    later(next);
    throw outage();
  },
};

/** Runs the method to its last run, whose context a timer then keeps. Gives a weak reference to each run's argument. */
async function runAll(run, start = (first) => first()) {
  const [payloads, last] = [[], gate()];
  const next = () => {
    if (payloads.length === RUNS) return last.open(setTimeout(() => undefined, 60_000));
    const payload = { number: payloads.length };
    payloads.push(new WeakRef(payload));
    void run(payload, next).catch(() => undefined);
  };
  await start(next);
  const timer = await last.promise;
  afterTest(() => clearTimeout(timer));
  return payloads;
}

async function guarded(type, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, 'run');
  for (const decorate of decorators) decorate(type.prototype, 'run', descriptor);
  Object.defineProperty(type.prototype, 'run', descriptor);
  return (await startContext({ providers: [type] })).app.get(type);
}

/** The bodies that keep too many runs, with how many. */
async function leaksOf(run, bodies = BODIES, start?) {
  const runs = [];
  for (const [name, body] of Object.entries(bodies)) runs.push([name, await runAll(await run(body), start)]);
  await sleep(20);
  collectGarbage();
  const kept = runs.map(([name, payloads]) => [name, payloads.filter((each) => each.deref()).length]);
  return kept.filter(([, count]) => count > MAX_KEPT);
}

const asMethod = (decorators) => async (body) => {
  const poller = await guarded(
    class Poller {
      async run(_payload, next) {
        return body(next);
      }
    },
    decorators(),
  );
  return (payload, next) => poller.run(payload, next);
};

describe('a method that starts its own next run keeps no earlier one', () => {
  it.each(Object.keys(POLICIES))('under %s', async (name) => {
    expect(await leaksOf(asMethod(POLICIES[name]))).toEqual([]);
  });

  it('when each run times out', async () => {
    const slow = (next) =>
      new Promise((end) => currentCall().signal.addEventListener('abort', () => setImmediate(end))).then(
        () => void later(next),
      );
    const limited = () => [Timeout(2), ...POLICIES.bulkhead()];
    expect(await leaksOf(asMethod(limited), { slow })).toEqual([]);
  });

  const streamPolicies = () => [
    Timeout({ idle: '1m', stream: '2m' }),
    ...['retry', 'breaker', 'bulkhead', 'fallback'].flatMap((name) => POLICIES[name]()),
  ];

  it('as a generator', async () => {
    const run = async (body) => {
      const poller = await guarded(
        class Poller {
          async *run(_payload, next) {
            yield await body(next);
          }
        },
        streamPolicies(),
      );
      return async (payload, next) => {
        const stream = poller.run(payload, next);
        while (!(await stream.next()).done);
      };
    };
    expect(await leaksOf(run)).toEqual([]);
  });

  it('as an Observable', async () => {
    const run = async (body) => {
      class Poller {
        run(_payload, next) {
          return defer(() => body(next));
        }
      }
      Reflect.defineMetadata('design:returntype', Observable, Poller.prototype, 'run');
      const poller = await guarded(Poller, streamPolicies());
      return (payload, next) => lastValueFrom(poller.run(payload, next));
    };
    expect(await leaksOf(run)).toEqual([]);
  });

  it('through execute', async () => {
    const resilience = (await startContext({})).app.get(ResilienceService);
    const run = (body) => (payload, next) =>
      resilience.execute({ timeout: '1m' }, () => body(next), { args: [payload] });
    expect(await leaksOf(run)).toEqual([]);
  });

  it('when a request began the first', async () => {
    let begin;
    @Controller()
    class Starter {
      @Get() start() {
        begin();
      }
    }
    const { get } = await startApp('express', { controllers: [Starter] });
    const start = (first) => ((begin = first), get('/'));
    expect(await leaksOf(asMethod(POLICIES.coalesce), BODIES, start)).toEqual([]);
  });
});

it('gives each of 12,000 runs that follow from one another a key of its own', async () => {
  const [keys, done] = [new Set(), gate()];
  class Poller {
    @Retry() async run(number) {
      keys.add(currentCall().idempotencyKey);
      if (number === 12_000) return done.open();
      setImmediate(() => void this.run(number + 1).catch(done.open));
    }
  }
  await (await startContext({ providers: [Poller] })).app.get(Poller).run(1);
  expect([await done.promise, keys.size]).toEqual([undefined, 12_000]);
});
