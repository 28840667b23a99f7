import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  Bulkhead,
  CircuitBreaker,
  Coalesce,
  currentCall,
  detached,
  Fallback,
  Hedge,
  InfrastructureException,
  RateLimit,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { defer, Observable } from 'rxjs';
import { liveHeap, startApp } from './harness.js';

const WARM_UP_RUNS = 3_000;
const RUNS = 12_000;
/** A run that is kept takes some thousands. Compiled code accounts for a few dozen. */
const ALLOWED_BYTES_PER_RUN = 100;

type Next = () => void;

/** Waits, so that the policies set their timers, and then starts the next run in this one's async context. */
async function poll(next: Next): Promise<string> {
  await nextTurn();
  setImmediate(next);
  return currentCall().idempotencyKey;
}

@Injectable()
class Poller {
  @Retry() retry(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Timeout({ attempt: '1m', total: '2m' }) timeout(next: Next): Promise<unknown> {
    return poll(next);
  }

  @CircuitBreaker() breaker(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Bulkhead() bulkhead(next: Next): Promise<unknown> {
    return poll(next);
  }

  @RateLimit({ limit: 1_000_000, per: '1s' }) rateLimit(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Hedge({ idempotent: true, after: '1m' }) hedge(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Coalesce({ key: () => 'all' }) coalesce(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Fallback({ stale: { key: () => 'all' } }) stale(next: Next): Promise<unknown> {
    return poll(next);
  }

  @Fallback({ value: 'none' }) async fallback(next: Next): Promise<unknown> {
    await poll(next);
    throw new InfrastructureException('DOWN', 'The dependency is down');
  }

  @Retry() detached(next: Next): Promise<unknown> {
    return detached(() => poll(next));
  }

  @Timeout({ idle: '1m' }) async *generator(next: Next): AsyncGenerator<unknown> {
    yield await poll(next);
  }

  @Timeout({ idle: '1m' }) observable(next: Next): Observable<unknown> {
    return defer(() => poll(next));
  }
}

async function runToEnd(result: ReturnType<Poller[keyof Poller]>): Promise<void> {
  if (result instanceof Observable) await result.forEach(() => undefined);
  else if (result instanceof Promise) await result;
  else while (!(await result.next()).done);
}

/** Both heaps are measured between two runs, where all that the next run can reach is alive. */
function bytesPerRun(poller: Poller, method: keyof Poller): Promise<number> {
  return new Promise((resolve, reject) => {
    let [runs, before] = [0, 0];
    const step = async (): Promise<void> => {
      if (++runs === WARM_UP_RUNS) before = await liveHeap();
      if (runs === WARM_UP_RUNS + RUNS) return resolve(((await liveHeap()) - before) / RUNS);
      await runToEnd(poller[method](next));
    };
    const next = (): void => void step().catch(reject);
    next();
  });
}

export async function soakRescheduling(): Promise<void> {
  console.log('\nBytes kept per run of a method that starts its own next run.');
  const app = await startApp({ providers: [Poller] });
  const methods = Object.getOwnPropertyNames(Poller.prototype).filter((name) => name !== 'constructor');
  const kept: Record<string, number> = {};
  for (const method of methods)
    kept[method] = Math.round(await bytesPerRun(app.get(Poller), method as keyof Poller));
  console.table(kept);
  await app.close();
  for (const [method, bytes] of Object.entries(kept))
    assert.ok(bytes < ALLOWED_BYTES_PER_RUN, `The heap grew under ${method}`);
}
