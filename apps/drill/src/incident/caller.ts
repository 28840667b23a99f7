// One subject in a process of its own, calling its dependency at a steady rate.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { UpstreamException } from 'nestjs-breakwater/core';
import { CALLS_PER_SECOND, CHARGE_EVERY, TOTAL_SECONDS, type Trace } from './script.js';
import { SUBJECTS } from './subjects.js';

const [subject = '', url = ''] = process.argv.slice(2);
const trace: Trace = { calls: [], sent: [] };
let start = 0;
const elapsedMs = (): number => performance.now() - start;

const call = await SUBJECTS[subject]!(async (method, id, signal) => {
  trace.sent.push(Math.floor(elapsedMs() / 1_000));
  const response = await fetch(`${url}/orders/${id}`, { method, signal });
  if (!response.ok) throw UpstreamException.fromResponse(response);
  return response.json();
});

async function place(id: number, dueMs: number): Promise<void> {
  const [outcome] = await Promise.allSettled([call(id % CHARGE_EVERY === 0 ? 'POST' : 'GET', id)]);
  trace.calls.push({
    second: Math.floor(dueMs / 1_000),
    latencyMs: elapsedMs() - dueMs,
    succeeded: outcome.status === 'fulfilled',
  });
}

process.send!('ready');
await once(process, 'message');
start = performance.now();
const placed: Promise<void>[] = [];
for (let id = 0; id < CALLS_PER_SECOND * TOTAL_SECONDS; id++) {
  const dueMs = (id * 1_000) / CALLS_PER_SECOND;
  await sleep(Math.max(0, dueMs - elapsedMs()));
  placed.push(place(id, dueMs));
}
await Promise.all(placed);
process.send!(trace);
