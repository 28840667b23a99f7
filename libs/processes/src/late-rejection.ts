import { setTimeout as sleep } from 'node:timers/promises';
import { createPolicy } from 'nestjs-breakwater/core';

let unhandled = 0;
process.on('unhandledRejection', () => (unhandled += 1));

const rejectLate = (): Promise<never> => sleep(30).then(() => Promise.reject(new Error('late')));
const outcomes = await Promise.allSettled([
  createPolicy({ timeout: 5, bulkhead: {}, circuitBreaker: {} }).execute(rejectLate),
  createPolicy({ timeout: { total: 5 } }).execute(rejectLate),
  createPolicy({}).execute(rejectLate, { signal: AbortSignal.timeout(5) }),
]);
await sleep(100);
process.send?.({
  unhandled,
  errors: outcomes.map((outcome) => outcome.status === 'rejected' && (outcome.reason as Error).name),
});
