import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  ApplicationException,
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  InfrastructureException,
  RateLimit,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { liveHeap, startApp } from './harness.js';

const ROUNDS = 10;
const CALLS_PER_ROUND = 100_000;
const CALLERS = 100;
const TENANTS = 50;
const STALE_KEYS = 997;
/** A leak of three bytes a call would exceed it. */
const ALLOWED_GROWTH_BYTES = 2_000_000;
const EXPECTED_EVENTS = [
  'success',
  'failure',
  'retry',
  'timeout',
  'fallback',
  'circuit',
  'rejected: circuit-open',
  'rejected: bulkhead-full',
];

@Injectable()
class Client {
  @Fallback({ stale: { key: (id: number) => String(id % STALE_KEYS) } })
  @Retry({ idempotent: true, delay: 1 })
  @CircuitBreaker({ key: (id: number) => String(id % TENANTS), openFor: '50ms' })
  @RateLimit({ limit: 1_000_000, per: '1s', key: (id: number) => String(id % TENANTS) })
  @Bulkhead({ maxConcurrent: 40, maxQueue: 20, maxWait: '20ms' })
  @Timeout({ attempt: '20ms', total: '200ms' })
  async call(id: number): Promise<number> {
    await nextTurn();
    if (id % TENANTS === 0 || (id % 31 === 0 && currentCall().attempt === 1))
      throw new InfrastructureException('DOWN', 'The dependency is down');
    if (id % 101 === 0) throw new ApplicationException('DECLINED', 'The card was declined');
    if (id % 211 === 0) throw new TypeError('A bug');
    if (id % 503 === 0) await sleep(60_000, undefined, { signal: currentCall().signal });
    // Deaf to its signal, so it outlives its timeout.
    if (id % 1_009 === 0) await sleep(40);
    return id;
  }
}

function timers(): number {
  return process.getActiveResourcesInfo().filter((resource) => resource === 'Timeout').length;
}

export async function soak(): Promise<void> {
  const app = await startApp({ providers: [Client] });
  const [client, resilience] = [app.get(Client), app.get(ResilienceService)];
  const events: Record<string, number> = {};
  resilience.events$.subscribe((event) => {
    const name = event.type === 'rejected' ? `rejected: ${event.reason}` : event.type;
    events[name] = (events[name] ?? 0) + 1;
  });

  const { signal: longLived } = new AbortController();
  const underCaller = (id: number, signal: AbortSignal): Promise<number> =>
    resilience.execute({ timeout: '1s' }, () => client.call(id), { signal });
  const place = (id: number): Promise<number> => {
    if (id % 307 === 0) return underCaller(id, AbortSignal.timeout(1));
    return id % 13 === 0 ? underCaller(id, longLived) : client.call(id);
  };

  const timersBefore = timers();
  const heaps: number[] = [];
  let nextId = 0;
  for (let round = 1; round <= ROUNDS; round++) {
    const caller = async (): Promise<void> => {
      while (nextId < round * CALLS_PER_ROUND) {
        const id = nextId++;
        assert.equal((await place(id).catch(() => id)) % STALE_KEYS, id % STALE_KEYS);
        // Without it, callers that are refused at once would starve the others.
        await nextTurn();
      }
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    await sleep(100);
    heaps.push(await liveHeap());
    console.log(`${String(nextId).padStart(8)} calls, heap ${(heaps.at(-1)! / 1e6).toFixed(2)} MB`);
  }

  const { bulkheads, retrying } = resilience.snapshot();
  const leftBehind = {
    timers: timers() - timersBefore,
    listeners: getEventListeners(longLived, 'abort').length,
    slots: bulkheads.reduce((sum, { running, queued }) => sum + running + queued, 0),
    retrying,
  };
  console.log('Events:', events, '\nLeft behind:', leftBehind);
  await app.close();

  for (const name of EXPECTED_EVENTS) assert.ok(events[name], `The faults caused no "${name}"`);
  assert.deepEqual(leftBehind, { timers: 0, listeners: 0, slots: 0, retrying: 0 });
  assert.ok(heaps.at(-1)! - heaps[1]! < ALLOWED_GROWTH_BYTES, 'The heap grew');
}
