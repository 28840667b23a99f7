// What a circuit does in each state. A change of state makes a new phase, so old results cannot count.
import { isDeepStrictEqual } from 'node:util';
import { now } from '../../../../platform/src/internal.js';
import { type CallWindow, createWindow } from './call-window.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitState } from './circuit-handle.js';
import type { Streak } from './streak.js';

/** A business failure is a success here: the dependency answered. */
export type Outcome = 'success' | 'failure' | 'uncounted';

/** Proof that a call was admitted, and by which phase. */
export interface Admission {
  readonly phase: Phase;
}

export interface Phase {
  /** `probeTimeoutMs` is how long the call may hold a probe's place. */
  admit(probeTimeoutMs: number): Admission | undefined;
  /** Returns the state to move to, if any. */
  record(admission: Admission, outcome: Outcome, slow: boolean, at: number): CircuitState | undefined;
}

export const OPEN_PHASE: Phase = { admit: () => undefined, record: () => undefined };

export class ClosedPhase implements Phase {
  window: CallWindow;
  private readonly admission: Admission = { phase: this };

  constructor(
    private settings: CircuitSettings,
    private readonly streak: Streak,
  ) {
    this.window = createWindow(settings.window);
    streak.length = 0;
  }

  configure(settings: CircuitSettings): void {
    if (!isDeepStrictEqual(settings.window, this.settings.window))
      this.window = createWindow(settings.window);
    this.settings = settings;
  }

  admit(): Admission {
    return this.admission;
  }

  record(_admission: Admission, outcome: Outcome, slow: boolean, at: number): CircuitState | undefined {
    if (outcome === 'uncounted') return undefined;
    const failed = outcome === 'failure';
    if (failed) this.streak.addFailure(at);
    else this.streak.addAnswer();
    this.window.add(failed, slow, at);
    return (failed && this.isFailing(at)) || ((failed || slow) && this.isSlow(at)) ? 'open' : undefined;
  }

  private isFailing(at: number): boolean {
    const { isAdaptive, consecutiveFailures, minimumCalls, failureRate } = this.settings;
    if (isAdaptive ? this.streak.isOutage(at) : this.streak.length >= consecutiveFailures) return true;
    const { calls, failed } = this.window.tally(at);
    return calls >= minimumCalls && failed * 100 >= failureRate * calls;
  }

  private isSlow(at: number): boolean {
    const { calls, slow } = this.window.tally(at);
    return calls >= this.settings.minimumCalls && slow * 100 >= this.settings.slowCallRate * calls;
  }
}

export class HalfOpenPhase implements Phase {
  /** Each running probe, with the time at which it is taken to have hung. */
  private readonly running = new Map<Admission, number>();
  private succeeded = 0;

  constructor(private readonly probes: number) {}

  admit(probeTimeoutMs: number): Admission | undefined {
    const at = now();
    for (const [admission, hungAt] of this.running) if (at > hungAt) this.running.delete(admission);
    if (this.succeeded + this.running.size >= this.probes) return undefined;

    const admission = { phase: this };
    this.running.set(admission, at + probeTimeoutMs);
    return admission;
  }

  record(admission: Admission, outcome: Outcome, slow: boolean): CircuitState | undefined {
    this.running.delete(admission);
    if (outcome === 'uncounted') return undefined;
    if (outcome === 'failure' || slow) return 'open';
    return ++this.succeeded >= this.probes ? 'closed' : undefined;
  }
}
