import { getEventListeners } from 'node:events';
import { createPolicy } from 'nestjs-breakwater/core';

const warnings: string[] = [];
process.on('warning', ({ message }) => warnings.push(message));

const { signal } = new AbortController();
const policy = createPolicy({ retry: {}, bulkhead: { maxConcurrent: 50 }, timeout: { total: '1m' } });

async function heapAfter(calls: number): Promise<number> {
  for (let done = 0; done < calls; done += 50) {
    await Promise.all(
      Array.from({ length: 50 }, () => policy.execute((call) => call.signal.aborted, { signal })),
    );
  }
  await new Promise(setImmediate);
  gc!();
  return process.memoryUsage().heapUsed;
}

const before = await heapAfter(10_000);
const after = await heapAfter(200_000);
process.send?.({
  growthInBytes: after - before,
  listeners: getEventListeners(signal, 'abort').length,
  warnings,
});
