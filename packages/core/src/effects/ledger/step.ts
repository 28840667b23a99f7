import { classifyFully } from '../../../../errors/src/internal.js';
import { hazardOf, type StepName } from './hazard.js';
import type { FailedStep, Ledger } from './ledger.js';
import type { Waits } from './waits.js';

/** Every kind of step explains a wait. They differ in what else they mean. */
// prettier-ignore
const KINDS = {
  read:       { showsWork: true,  isInFlight: true,  endsUnseenWait: true },
  write:      { showsWork: true,  isInFlight: true,  endsUnseenWait: true },
  /** A pool, a hash, a file or a nested call. Whoever waits for it may write next. */
  wait:       { showsWork: false, isInFlight: true,  endsUnseenWait: true },
  detached:   { showsWork: false, isInFlight: false, endsUnseenWait: true },
  /** These two may be part of an unwatched client's one call. */
  connecting: { showsWork: false, isInFlight: true,  endsUnseenWait: false },
  closing:    { showsWork: false, isInFlight: false, endsUnseenWait: false },
} as const;

export type StepKind = keyof typeof KINDS;

export const mayHaveRun = (error: unknown): boolean => classifyFully(error).delivery === 'unknown';

/** One watched thing that a method does or waits for, from its start to its end. */
export class Step {
  private readonly waits: Waits | undefined;
  private hasEnded = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly name: StepName,
    readonly kind: StepKind,
  ) {
    const { showsWork, isInFlight, endsUnseenWait } = KINDS[kind];
    const waits = (this.waits = ledger.waits);
    waits?.enter();
    if (waits && endsUnseenWait) for (const hazard of waits.takeUnseen(name)) ledger.note(hazard);
    if (showsWork) ledger.noteShownWork();
    if (isInFlight) ledger.begin(name, kind === 'write');
  }

  /** Ends it with no error, or with its client's. A write counts unless the error shows that it did nothing. */
  finish(error?: unknown, mayHaveWritten = this.kind === 'write' && (!error || mayHaveRun(error))): void {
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
    if (KINDS[this.kind].isInFlight) this.ledger.end(this.kind === 'write');
    this.waits?.leave();
  }
}
