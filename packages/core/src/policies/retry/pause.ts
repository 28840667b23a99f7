import type { StepName } from '../../../../ledger/src/internal.js';
import { now, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call, Halt } from '../../call/call.js';
import { waitFor } from '../../call/waiting.js';

const QUIET_STEP_MS = 50;
const LONGEST_WAIT_FOR_QUIET_MS = 2_000;

/** What ends a call's retries. While the app closes, a client that is still being served keeps them. */
export function haltsOf({ operation, halt, hasClient, request }: Call): Halt[] {
  const abandoned = hasClient ? request?.abandoned : undefined;
  return [
    request?.isAwaited ? undefined : { reason: 'shutdown', flag: operation.runtime.closing },
    halt,
    abandoned && { reason: 'hang-up', flag: abandoned },
  ].filter((each) => each !== undefined);
}

/** Waits, and gives the halt that cut the wait short, if one did. */
export function pause(attempt: Attempt, ms: number): Promise<Halt | undefined> {
  return waitFor(attempt, (done) => [
    ...haltsOf(attempt.call).map((halt) => halt.flag.watch(() => done(halt))),
    startTimer(ms, () => done(undefined)),
  ]);
}

export const CUT_OFF_RUN: StepName = { seen: 'the run that was cut off' };

/** What a failed try has left running, which may yet write. Only the user's word makes that harmless, not our guess. */
export function leftRunning(attempt: Attempt, run: Attempt): StepName | undefined {
  if (attempt.call.operation.declaredIdempotent) return undefined;
  return attempt.ledger.stepInFlight ?? (attempt.call.idempotent && run.isRunning ? CUT_OFF_RUN : undefined);
}

/** Gives that, such as the rest of a failed `Promise.all`, a moment to end, and to show what it does next. */
export async function untilQuiet(attempt: Attempt, run: Attempt): Promise<Halt | undefined> {
  const giveUpAt = Math.min(now() + LONGEST_WAIT_FOR_QUIET_MS, attempt.deadline - QUIET_STEP_MS);
  while (now() < giveUpAt) {
    const wasQuiet = !leftRunning(attempt, run);
    const halt = await pause(attempt, QUIET_STEP_MS);
    if (halt || (wasQuiet && !leftRunning(attempt, run))) return halt;
  }
  return undefined;
}
