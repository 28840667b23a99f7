import { Flag, now, startTimer } from '../../../../platform/src/internal.js';
import type { RetryStop } from '../../call/call.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitHandle, CircuitSnapshot, CircuitState } from './circuit-handle.js';
import { longestOpenTime, openTimeAfter } from './open-time.js';
import type { OpossumMirror } from './opossum-mirror.js';
import * as lazy from './opossum.lazy.js';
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

/** Called at each change of state, with the operation whose call caused it. */
export type CircuitListener = (from: CircuitState, to: CircuitState, operation: string | undefined) => void;

/** How one admitted call went. */
export interface Result {
  readonly outcome: Outcome;
  readonly error: unknown;
  readonly durationMs: number;
  readonly at: number;
  readonly operation: string;
}

/** One circuit's state machine: it admits calls, and changes state by their outcomes. */
export class Circuit {
  /** Raised while it is open, which ends the retries of its calls. */
  readonly halt: RetryStop = { reason: 'circuit-open', flag: new Flag() };
  /** The failure that opened it. */
  cause: unknown;
  state: CircuitState = 'closed';
  private readonly streak = new Streak();
  private readonly mirror: OpossumMirror;
  private phase: Phase;
  private leftClosedAt = 0;
  /** When an open circuit is due to probe. */
  private probesAt = 0;
  private stopTimer: (() => void) | undefined;

  constructor(
    readonly name: string,
    readonly key: string | undefined,
    private settings: CircuitSettings,
    private readonly onChange: CircuitListener,
  ) {
    this.phase = new ClosedPhase(settings, this.streak);
    this.mirror = new lazy.OpossumMirror(name, this);
  }

  get opossum(): CircuitHandle['opossum'] {
    return this.mirror.opossum;
  }

  get forced(): boolean {
    return this.state === 'open' && this.probesAt === Infinity;
  }

  /** How long a refused caller should stay away. */
  get retryAfterMs(): number {
    if (this.state !== 'open') return HALF_OPEN_RETRY_AFTER_MS;
    return this.forced
      ? longestOpenTime(this.settings.openFor)
      : Math.max(0, Math.round(this.probesAt - now()));
  }

  admit(probeTimeoutMs: number): Admission | undefined {
    const admission = this.phase.admit(probeTimeoutMs);
    if (!admission) this.mirror.count('reject', 0, now());
    return admission;
  }

  /** Whether the state is unchanged since this call was admitted. */
  isCurrent(admission: Admission): boolean {
    return admission.phase === this.phase;
  }

  record(admission: Admission, { outcome, error, durationMs, at, operation }: Result): void {
    if (outcome !== 'uncounted') this.mirror.count(outcome, durationMs, at);
    if (!this.isCurrent(admission)) return;

    const next = this.phase.record(admission, outcome, durationMs > this.settings.slowCallAfter, at);
    if (next === 'closed') this.enter('closed', operation);
    if (next !== 'open') return;
    this.cause = error;
    const outageMs = this.state === 'closed' ? 0 : at - this.leftClosedAt;
    this.open(openTimeAfter(outageMs, this.settings.openFor), operation);
  }

  /** Follows another process, which could not have opened it while it was forced. */
  openFor(ms: number): void {
    if (this.state !== 'open' || this.forced) this.open(ms, undefined);
  }

  configure(settings: CircuitSettings): void {
    this.settings = settings;
    if (this.phase instanceof ClosedPhase) this.phase.configure(settings);
  }

  forceOpen(): void {
    this.open(Infinity, undefined);
  }

  reset(): void {
    this.enter('closed', undefined);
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
    this.stopTimer?.();
    this.mirror.shutdown();
  }

  private open(forMs: number, operation: string | undefined): void {
    this.stopTimer?.();
    this.probesAt = now() + forMs;
    if (forMs < Infinity) this.stopTimer = startTimer(forMs, () => this.enter('half-open', undefined), false);
    this.enter('open', operation);
  }

  private enter(to: CircuitState, operation: string | undefined): void {
    const from = this.state;
    this.state = to;
    if (from === 'closed') this.leftClosedAt = now();
    if (to === 'closed') this.cause = undefined;
    if (to === 'open') {
      this.phase = OPEN_PHASE;
      this.halt.flag.raise();
    } else {
      this.stopTimer?.();
      this.phase =
        to === 'closed'
          ? new ClosedPhase(this.settings, this.streak)
          : new HalfOpenPhase(this.settings.probes);
      this.halt.flag.lower();
    }
    if (from === to) return;
    this.onChange(from, to, operation);
    this.mirror.announce(to);
  }
}
