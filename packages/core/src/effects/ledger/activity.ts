import { type Hazard, inFlightHazard, writeHazard } from './hazard.js';
import type { Ledger } from './ledger.js';

/** `'aside'` explains a wait and is no hazard: a detached step, or the wait for a connection. */
export type ActivityKind = 'read' | 'write' | 'aside';

/** One thing that a method waits for, from its start to its end. It stands in the ledger of every caller. */
export class Activity {
  private readonly hazard: Hazard;
  protected readonly ledgers: readonly Ledger[];
  private isInFlight: boolean;
  private hasEnded = false;

  constructor(
    ledger: Ledger,
    seen: string,
    kind: ActivityKind,
    /** For work that can end without a word: ends it, if it has. */
    private readonly poll?: () => void,
  ) {
    this.hazard = kind === 'write' ? writeHazard(seen) : inFlightHazard(seen);
    this.ledgers = ledger.chain;
    this.isInFlight = kind !== 'aside';
    for (const each of this.ledgers) {
      each.waits?.enter();
      if (this.isInFlight) each.begin(this.hazard, poll);
    }
  }

  /** Says that a watcher knows what this does. */
  show(): this {
    for (const ledger of this.ledgers) ledger.hasShownWork = true;
    return this;
  }

  /** The write took effect, or may have. */
  wrote(): void {
    for (const ledger of this.ledgers) ledger.note(this.hazard);
  }

  end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.land();
    for (const ledger of this.ledgers) ledger.waits?.leave();
  }

  /** Nothing more will come of it, though the method may still wait for it. */
  protected land(): void {
    if (this.isInFlight) for (const ledger of this.ledgers) ledger.end(this.hazard, this.poll);
    this.isInFlight = false;
  }
}
