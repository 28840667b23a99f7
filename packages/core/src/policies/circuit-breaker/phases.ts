// What a circuit does in each state. A change of state makes a new phase, so old results cannot count.
import { now } from '../../time/clock.js';
import { type CallWindow, createWindow } from './call-window.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitState } from './circuit-handle.js';

/** `'answered'` is a business failure: the dependency is there, though the call did not succeed. */
export type Outcome = 'success' | 'answered' | 'failure' | 'uncounted';

/** Proof that a call was admitted, and by which phase. */
export interface Admission {
  readonly phase: Phase;
}

export interface Phase {
  /** `patienceMs` is how long the call may hold a probe's place. */
  admit(patienceMs: number): Admission | undefined;
  /** Returns the state to move to, if any. */
  record(admission: Admission, outcome: Outcome, slow: boolean, at: number): CircuitState | undefined;
}

export const OPEN_PHASE: Phase = { admit: () => undefined, record: () => undefined };

export class ClosedPhase implements Phase {
  readonly window: CallWindow;
  private readonly admission: Admission = { phase: this };
  private failuresInARow = 0;

  constructor(private readonly settings: CircuitSettings) {
    this.window = createWindow(settings.window);
  }

  admit(): Admission {
    return this.admission;
  }

  record(_admission: Admission, outcome: Outcome, slow: boolean, at: number): CircuitState | undefined {
    if (outcome === 'uncounted') return undefined;
    const failed = outcome === 'failure';
    this.failuresInARow = failed ? this.failuresInARow + 1 : 0;
    this.window.add(failed, slow, at);
    return this.shouldOpen(at) ? 'open' : undefined;
  }

  private shouldOpen(at: number): boolean {
    const { consecutiveFailures, minimumCalls, failureRate, slowCallRate } = this.settings;
    if (this.failuresInARow >= consecutiveFailures) return true;
    const { calls, failed, slow } = this.window.tally(at);
    return (
      calls >= minimumCalls && (failed * 100 >= failureRate * calls || slow * 100 >= slowCallRate * calls)
    );
  }
}

export class HalfOpenPhase implements Phase {
  /** Each running probe, with the time at which it is taken to have hung. */
  private readonly running = new Map<Admission, number>();
  private succeeded = 0;

  constructor(private readonly probes: number) {}

  admit(patienceMs: number): Admission | undefined {
    const at = now();
    for (const [admission, hungAt] of this.running) if (at > hungAt) this.running.delete(admission);
    if (this.succeeded + this.running.size >= this.probes) return undefined;

    const admission = { phase: this };
    this.running.set(admission, at + patienceMs);
    return admission;
  }

  record(admission: Admission, outcome: Outcome, slow: boolean): CircuitState | undefined {
    this.running.delete(admission);
    if (outcome === 'answered' || outcome === 'uncounted') return undefined;
    if (outcome === 'failure' || slow) return 'open';
    return ++this.succeeded >= this.probes ? 'closed' : undefined;
  }
}
