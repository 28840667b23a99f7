import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../../platform/src/internal.js';
import type { Ledger } from './ledger.js';

export const STEP_POLL_MS = 50;

/**
 * Waits for the steps that failed work left running, such as the rest of a `Promise.all`, which may yet write.
 * Two polls in a row must find none, since one step may lead to another. If `pause` returns a value, the wait ends with it.
 */
export async function waitForSteps<Interruption = never>(
  ledger: Pick<Ledger, 'stepInFlight'>,
  maxWaitMs: number,
  pause = (ms: number): Promise<Interruption | undefined> => sleep(ms, undefined, { ref: false }),
): Promise<Interruption | undefined> {
  const giveUpAt = now() + maxWaitMs;
  while (now() < giveUpAt) {
    const wasIdle = !ledger.stepInFlight;
    const interruption = await pause(STEP_POLL_MS);
    if (interruption || (wasIdle && !ledger.stepInFlight)) return interruption;
  }
  return undefined;
}
