import type { Halt } from '../../pipeline/call.js';
import { Flag } from '../../pipeline/flag.js';
import { now } from '../../time/clock.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitHandle, CircuitSnapshot, CircuitState } from './circuit-handle.js';
import { longestOpenTime, openTimeAfter } from './open-time.js';
import { OpossumSwitch } from './opossum-switch.js';
import {
  type Admission,
  ClosedPhase,
  HalfOpenPhase,
  OPEN_PHASE,
  type Outcome,
  type Phase,
} from './phases.js';
import { Streak } from './streak.js';

/** The probes are all out, and their answers are due soon. */
const HALF_OPEN_RETRY_AFTER_MS = 1_000;

/** Told of each change of state, with the operation whose call caused it. */
export type CircuitListener = (from: CircuitState, to: CircuitState, operation: string | undefined) => void;

/** How one admitted call went. */
export interface Result {
  readonly outcome: Outcome;
  readonly error: unknown;
  readonly durationMs: number;
  readonly at: number;
  readonly operation: string;
}

/** One circuit: who may pass, and what their results lead to. */
export class Circuit {
  /** Raised while it is open, which ends the retries of its calls. */
  readonly halt: Halt = { reason: 'circuit-open', flag: new Flag() };
  /** The failure that opened it. */
  cause: unknown;
  private readonly streak = new Streak();
  private leftClosedAt = 0;
  private readonly switch: OpossumSwitch;
  private phase: Phase;
  private decidingOperation: string | undefined;

  constructor(
    readonly name: string,
    readonly key: string | undefined,
    private settings: CircuitSettings,
    onChange: CircuitListener,
  ) {
    this.phase = new ClosedPhase(settings, this.streak);
    this.switch = new OpossumSwitch(name, longestOpenTime(settings.openFor), (from, to) => {
      if (from === 'closed') this.leftClosedAt = now();
      this.enter(to);
      onChange(from, to, this.decidingOperation);
    });
  }

  get state(): CircuitState {
    return this.switch.state;
  }

  get opossum(): CircuitHandle['opossum'] {
    return this.switch.opossum;
  }

  get forced(): boolean {
    return this.state === 'open' && this.switch.reopensAt === Infinity;
  }

  /** How long a refused caller should stay away. */
  get retryAfterMs(): number {
    if (this.state !== 'open') return HALF_OPEN_RETRY_AFTER_MS;
    return this.forced
      ? longestOpenTime(this.settings.openFor)
      : Math.max(0, Math.round(this.switch.reopensAt - now()));
  }

  admit(patienceMs: number): Admission | undefined {
    const admission = this.phase.admit(patienceMs);
    if (!admission) this.switch.count('reject', undefined, 0, now());
    return admission;
  }

  /** The state has not changed since. */
  isCurrent(admission: Admission): boolean {
    return admission.phase === this.phase;
  }

  record(admission: Admission, { outcome, error, durationMs, at, operation }: Result): void {
    if (outcome !== 'uncounted') {
      this.switch.count(outcome === 'failure' ? 'failure' : 'success', undefined, durationMs, at);
    }
    if (!this.isCurrent(admission)) return;

    const next = this.phase.record(admission, outcome, durationMs > this.settings.slowCallAfter, at);
    if (!next) return;
    this.decidingOperation = operation;
    if (next === 'open') {
      this.cause = error;
      const outageMs = this.state === 'closed' ? 0 : at - this.leftClosedAt;
      this.switch.open(openTimeAfter(outageMs, this.settings.openFor));
    } else this.switch.close();
    this.decidingOperation = undefined;
  }

  /** Follows another process, which could not have opened it while it was forced. */
  openFor(ms: number): void {
    if (this.forced) this.reset();
    this.switch.open(ms);
  }

  configure(settings: CircuitSettings): void {
    this.settings = settings;
    if (this.phase instanceof ClosedPhase) this.phase.configure(settings);
  }

  forceOpen(): void {
    this.switch.hold();
  }

  reset(): void {
    this.enter('closed');
    this.switch.close();
  }

  snapshot(): CircuitSnapshot {
    const { name, key, state, forced, phase } = this;
    const { calls, failed } =
      phase instanceof ClosedPhase ? phase.window.tally(now()) : { calls: 0, failed: 0 };
    const nextProbeAt = state === 'open' && !forced ? Date.now() + this.retryAfterMs : undefined;
    const snapshot = { name, key, state, forced, calls, failures: failed, nextProbeAt };
    return Object.defineProperty(snapshot, 'cause', { value: this.cause });
  }

  shutdown(): void {
    this.switch.shutdown();
  }

  private enter(state: CircuitState): void {
    if (state === 'open') {
      this.phase = OPEN_PHASE;
      this.halt.flag.raise();
    } else {
      if (state === 'closed') this.cause = undefined;
      this.phase =
        state === 'closed'
          ? new ClosedPhase(this.settings, this.streak)
          : new HalfOpenPhase(this.settings.probes);
      this.halt.flag.lower();
    }
  }
}
