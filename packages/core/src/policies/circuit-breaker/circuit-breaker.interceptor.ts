import { CircuitOpenException } from '../../../../errors/src/index.js';
import { isAbortReason } from '../../../../ledger/src/internal.js';
import { now } from '../../../../platform/src/internal.js';
import { listenForOverdue } from '../../call/attempt-observer.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call } from '../../call/call.js';
import { wouldLoseEvent } from '../../call/delayed-calls.js';
import { FAILS_FAST } from '../../call/fails-fast.js';
import { type KeyFunction, keyOf } from '../../call/key-of.js';
import type { Pending } from '../../call/outcome.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { midwayFailureOf } from '../../streams/stream.js';
import type { Breaker } from './breaker.js';
import type { Circuit } from './circuit.js';
import { longestOpenTime } from './open-time.js';
import type { Outcome } from './phases.js';
import { Visit } from './visit.js';

/** An attempt that a deadline cut off sooner than this says little about the dependency. */
const MIN_COUNTED_ATTEMPT_MS = 1_000;
const LONGEST_PROBE_MS = 30_000;

/** Refuses calls while the circuit is open, and records the outcomes of the others. */
export class CircuitBreakerInterceptor implements Interceptor {
  constructor(
    private readonly breaker: Breaker,
    private readonly key: KeyFunction | undefined,
  ) {}

  intercept(attempt: Attempt, next: Next): Pending {
    const { call } = attempt;
    let circuit: Circuit;
    try {
      circuit = this.breaker.circuit(this.key && keyOf(call, this.key));
    } catch (fault) {
      return Promise.reject(fault);
    }

    call.halt = circuit.halt;
    if (attempt.isOptional && circuit.state !== 'closed') return Promise.reject(refusalOf(circuit));
    // A probe's nested calls go in with it, or they would be refused for want of a place.
    const callers = call.root.parent?.findNote<Visit>(circuit);
    const admission =
      callers && circuit.isCurrent(callers.admission)
        ? callers.admission
        : circuit.admit(circuit.state === 'closed' ? 0 : this.probeTimeoutFor(call));
    if (!admission) {
      const refusal = (): CircuitOpenException => refusalOf(circuit);
      return wouldLoseEvent(attempt, refusal)
        ? next(attempt)
        : call.refuse(circuit.name, 'circuit-open', refusal);
    }

    const visit = new Visit(circuit, admission, attempt, callers);
    attempt.leaveNote(circuit, visit);
    if (circuit.state !== 'closed') attempt.leaveNote(FAILS_FAST, true);
    listenForOverdue(attempt, visit);
    return next(attempt).then(
      (value) => {
        // A probe succeeds at its first value, or a long stream would keep every other call out.
        if (call.work.isStream && circuit.state === 'closed') recordAtEnd(attempt, visit);
        else visit.record(visit.hasCountedNested ? 'uncounted' : 'success');
        return value;
      },
      (error: unknown) => {
        const isCountedElsewhere = attempt.aborted
          ? callers !== undefined && attempt.aborted.isInherited
          : visit.hasCountedNested && call.passedOn !== undefined;
        visit.record(isCountedElsewhere ? 'uncounted' : outcomeOf(attempt, error), error);
        throw error;
      },
    );
  }

  /** How long a probe may hold its place. */
  private probeTimeoutFor({ operation: { timeLimitMs } }: Call): number {
    const ownLimitMs = timeLimitMs === Infinity ? 0 : Math.min(timeLimitMs, LONGEST_PROBE_MS);
    return Math.max(longestOpenTime(this.breaker.settings.openFor), ownLimitMs);
  }
}

/** A stream is slow or not by its first value, and has failed or not by its end. */
function recordAtEnd(attempt: Attempt, visit: Visit): void {
  const answeredAt = now();
  const onEnd = (): void => {
    const failure = midwayFailureOf(attempt);
    visit.record(failure ? outcomeOf(attempt, failure.error) : 'success', failure?.error, answeredAt);
  };
  if (attempt.isRunning) attempt.observe({ onEnd });
  else onEnd();
}

function refusalOf({ name, state, retryAfterMs, cause }: Circuit): CircuitOpenException {
  return new CircuitOpenException('CIRCUIT_OPEN', `The circuit "${name}" is ${state}`, {
    retryAfter: retryAfterMs,
    ...(cause !== undefined && { cause }),
  });
}

function outcomeOf({ call, aborted, startedAt, elapsedMs }: Attempt, error: unknown): Outcome {
  if (startedAt === undefined || aborted?.cause === 'policy') return 'uncounted';
  const { kind, category, countsAgainstBreaker } = call.classify(error);
  // A timer may fire up to a millisecond before the clock agrees.
  if (aborted)
    return category === 'timeout' && elapsedMs + 1 >= MIN_COUNTED_ATTEMPT_MS ? 'failure' : 'uncounted';
  // The dependency was told the caller's deadline, and has stopped at it.
  if (category === 'timeout' && call.request?.deadline?.hasPassed) return 'uncounted';
  // The method was given its caller's own signal, and that caller has left.
  if (category !== 'timeout' && isAbortReason(error, call)) return 'uncounted';
  if (countsAgainstBreaker) return 'failure';
  return kind === 'business' ? 'success' : 'uncounted';
}
