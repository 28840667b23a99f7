import { STEP_POLL_MS, type StepName, waitForSteps } from '../../../../ledger/src/internal.js';
import { now, startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call, RetryStop } from '../../call/call.js';
import { waitFor } from '../../call/waiting.js';

const MAX_WAIT_FOR_STEPS_MS = 2_000;

/** The conditions that stop a call's retries. A shutdown does not stop them while a client is waiting for the response. */
export function retryStopsOf({ operation, halt, hasClient, request }: Call): RetryStop[] {
  const abandoned = hasClient ? request?.abandoned : undefined;
  return [
    request?.isAwaited ? undefined : { reason: 'shutdown', flag: operation.runtime.closing },
    halt,
    abandoned && { reason: 'hang-up', flag: abandoned },
  ].filter((each) => each !== undefined);
}

/** Waits, and returns the condition that ended the wait early, if one did. */
export function pause(attempt: Attempt, ms: number): Promise<RetryStop | undefined> {
  return waitFor(attempt, (done) => [
    ...retryStopsOf(attempt.call).map((halt) => halt.flag.watch(() => done(halt))),
    startTimer(ms, () => done(undefined)),
  ]);
}

export const CUT_OFF_RUN: StepName = { seen: 'the run that was cut off' };

/** What a failed attempt left running, which may yet write. That is harmless if idempotence is declared, but not if it is inferred. */
export function leftRunning(attempt: Attempt, run: Attempt): StepName | undefined {
  if (attempt.call.operation.declaredIdempotent) return undefined;
  return attempt.ledger.stepInFlight ?? (attempt.call.idempotent && run.isRunning ? CUT_OFF_RUN : undefined);
}

/** Waits for what a failed attempt left running, for 2 s at most and never up to the deadline. */
export function pauseForSteps(attempt: Attempt, run: Attempt): Promise<RetryStop | undefined> {
  const maxWaitMs = Math.min(MAX_WAIT_FOR_STEPS_MS, attempt.deadline - now() - STEP_POLL_MS);
  const steps = {
    get stepInFlight() {
      return leftRunning(attempt, run);
    },
  };
  return waitForSteps(steps, maxWaitMs, (ms) => pause(attempt, ms));
}
