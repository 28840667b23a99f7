import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { type KeyFunction, keyOf } from '../call/key-of.js';
import { CircuitOpenException } from '../exceptions/refusal.exception.js';
import { DEFAULT_ATTEMPT_TIMEOUT_MS } from '../timeout/timeout.options.js';
import type { Breaker } from './breaker.js';
import type { Circuit } from './circuit.js';
import type { Outcome } from './phases.js';

/** An attempt that a deadline cut off sooner than this says little about the dependency. */
const FAIR_CHANCE_MS = 1_000;

/** Refuses calls while the circuit is open, and tells it how the others went. */
export class CircuitBreakerInterceptor implements Interceptor {
  private readonly probePatienceMs: number;

  constructor(
    private readonly breaker: Breaker,
    private readonly key: KeyFunction | undefined,
    attemptTimeoutMs: number,
  ) {
    const ownLimitMs =
      attemptTimeoutMs === Infinity ? 0 : Math.min(attemptTimeoutMs, DEFAULT_ATTEMPT_TIMEOUT_MS);
    this.probePatienceMs = Math.max(breaker.settings.openFor, ownLimitMs);
  }

  intercept(call: Call, next: Next): Promise<unknown> {
    let circuit: Circuit;
    try {
      circuit = this.breaker.circuit(this.key && keyOf(call, this.key));
    } catch (fault) {
      return Promise.reject(fault);
    }

    const { attempt, operation } = call;
    call.circuitOpen = circuit.opened;
    // The caller was admitted by this same circuit, and its result will be counted.
    if (call.parent && attempt.findCaller((caller) => caller.circuit === circuit)) return next(call);

    const pass = circuit.admit(this.probePatienceMs);
    if (!pass) return call.refuse(circuit.name, 'circuit-open', () => refusalOf(circuit));

    attempt.circuit = circuit;
    return next(call).then(
      (value) => {
        circuit.record(pass, 'success', attempt.startedAt, operation.name);
        return value;
      },
      (error: unknown) => {
        circuit.record(pass, outcomeOf(call, error), attempt.startedAt, operation.name);
        throw error;
      },
    );
  }
}

function refusalOf({ name, state, retryAfterMs }: Circuit): CircuitOpenException {
  return new CircuitOpenException('CIRCUIT_OPEN', `The circuit "${name}" is ${state}`, {
    retryAfter: retryAfterMs,
  });
}

function outcomeOf(call: Call, error: unknown): Outcome {
  if (call.attempt.startedAt === undefined) return 'uncounted';
  const { kind, category, countsAgainstBreaker } = call.diagnose(error);
  if (call.aborted) {
    // A timer may fire up to a millisecond before the clock agrees.
    const hadFairChance = call.attempt.elapsedMs + 1 >= FAIR_CHANCE_MS;
    return category === 'timeout' && hadFairChance ? 'failure' : 'uncounted';
  }
  if (countsAgainstBreaker) return 'failure';
  return kind === 'business' ? 'answered' : 'uncounted';
}
