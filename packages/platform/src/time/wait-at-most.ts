import { setTimeout as sleep } from 'node:timers/promises';

/** Waits until the work ends or the time is up, and leaves no timer. The work itself goes on. */
export async function waitAtMost(ms: number, work: Promise<unknown>): Promise<void> {
  const waiting = new AbortController();
  try {
    await Promise.race([work, sleep(ms, undefined, waiting).catch(() => undefined)]);
  } finally {
    waiting.abort();
  }
}
