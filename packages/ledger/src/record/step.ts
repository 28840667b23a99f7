import { classifyFully } from '../../../errors/src/internal.js';
import { gapHazard, hazardOf, type StepName } from './hazard.js';
import type { FailedStep, Ledger } from './ledger.js';
import { EXPLAINED_TURN, type Turn, type WaitTracker } from './wait-tracker.js';

/** Every kind of step explains a wait. They differ in what else they mean. */
// prettier-ignore
const KINDS = {
  read:       { isWork: true,  isWrite: false, isInFlight: true,  endsUnseenWait: true },
  write:      { isWork: true,  isWrite: true,  isInFlight: true,  endsUnseenWait: true },
  /** The write of an unwatched client, which may begin steps of its own at any time. */
  effect:     { isWork: true,  isWrite: true,  isInFlight: true,  endsUnseenWait: true },
  /** A pool, a hash, a file, a cursor's rows or a nested call. Whoever waits for it may write next. */
  wait:       { isWork: false, isWrite: false, isInFlight: true,  endsUnseenWait: true },
  detached:   { isWork: false, isWrite: false, isInFlight: false, endsUnseenWait: true },
  /** These two may be part of an unwatched client's one call. */
  connecting: { isWork: false, isWrite: false, isInFlight: true,  endsUnseenWait: false },
  closing:    { isWork: false, isWrite: false, isInFlight: false, endsUnseenWait: false },
} as const;

export type StepKind = keyof typeof KINDS;

export const mayHaveRun = (error: unknown): boolean => classifyFully(error).delivery === 'unknown';

/** One watched thing that a method does or waits for, from its start to its end. */
export class Step {
  private readonly waits: WaitTracker | undefined;
  private beganIn: Turn = EXPLAINED_TURN;
  private hasEnded = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly name: StepName,
    readonly kind: StepKind,
  ) {
    const { isInFlight, isWrite } = KINDS[kind];
    this.waits = ledger.waits ?? ledger.branches?.waitsWhilePending;
    if (this.waits) this.enter(this.waits);
    if (isInFlight) ledger.begin(name, isWrite);
  }

  /** The step has given some of its data, or was told to stop, so the method may go on before it ends. */
  noteProgress(): void {
    if (!this.hasEnded) this.waits?.explainTurn(this.beganIn);
  }

  /** Ends it with no error, or with its client's. A write counts unless the error shows that it did nothing. */
  finish(error?: unknown, mayHaveWritten = KINDS[this.kind].isWrite && (!error || mayHaveRun(error))): void {
    if (this.hasEnded) return;
    if (mayHaveWritten) this.wrote();
    if (error) this.failed({ mayHaveWritten });
    this.end();
  }

  /** The write took effect, or may have. */
  wrote(): void {
    this.ledger.note(hazardOf('write', this.name));
  }

  failed(how: Partial<FailedStep>): void {
    const { seen, target } = this.name;
    const usual = { seen, target, mayHaveWritten: false, isInTransaction: false, isRequest: false };
    this.ledger.noteFailedStep({ ...usual, ...how });
  }

  end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    if (KINDS[this.kind].isInFlight) this.ledger.end(KINDS[this.kind].isWrite);
    if (!this.waits) return;
    if (this.kind === 'effect') this.waits.openEffects -= 1;
    // A connection may be opened from a timer, so its step explains any turn but its first.
    const isTrusted = !KINDS[this.kind].endsUnseenWait && this.beganIn !== this.waits.currentTurn();
    this.waits.leave(isTrusted ? EXPLAINED_TURN : this.beganIn);
  }

  private enter(waits: WaitTracker): void {
    const { ledger, name, kind } = this;
    const turn = waits.enter();
    if (waits.openEffects === 0) this.beganIn = turn;
    if (!KINDS[kind].endsUnseenWait) return;
    for (const hazard of waits.takeUnseen(name)) ledger.note(hazard);
    if (kind === 'effect') waits.openEffects += 1;
    if (KINDS[kind].isWork && !this.beganIn.isExplained)
      turn.onUnexplained ??= () => ledger.note(gapHazard(undefined, name));
  }
}
