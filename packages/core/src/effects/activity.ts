import { type Hazard, writeHazard } from './hazard.js';
import type { Ledger, Unfinished } from './ledger.js';

/** `'aside'` explains a wait and is no hazard: a detached step, or the wait for a connection. */
export type ActivityKind = 'read' | 'write' | 'aside';

/** One thing that a method waits for, from its start to its end. It stands in the ledger of every caller. */
export class Activity implements Unfinished {
  readonly hazard: Hazard;
  protected readonly ledgers: readonly Ledger[];
  private hasEnded = false;

  constructor(ledger: Ledger, seen: string, kind: ActivityKind) {
    this.hazard = kind === 'write' ? writeHazard(seen) : { reason: 'in-flight', seen, isInDoubt: true };
    this.ledgers = ledger.chain;
    for (const each of this.ledgers) {
      each.waits?.enter();
      if (kind !== 'aside') each.add(this);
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
    for (const ledger of this.ledgers) {
      ledger.waits?.leave();
      ledger.remove(this);
    }
  }
}
