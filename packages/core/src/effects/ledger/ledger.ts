import { firstFound } from '../../errors/verdict/table.js';
import { causeChain, isObject } from '../../errors/verdict/thrown-value.js';
import { type Delivery, type FullVerdict, isRetryable, type Verdict } from '../../errors/verdict/verdict.js';
import { failureHazard, graver, type Hazard } from './hazard.js';
import { InFlight } from './in-flight.js';
import type { Waits } from './waits.js';

/** The guarded call that a ledger belongs to. */
export interface LedgerOwner {
  readonly idempotent: boolean;
  readonly isOver: boolean;
  readonly startedAt: number;
  readonly request: { readonly id: string } | undefined;
}

/** A transaction that began outside the attempt, and that the attempt has used. */
export interface JoinedTransaction {
  hazardTo(ledger: Ledger): Hazard | undefined;
  readonly isCommitted: boolean;
}

const IDEMPOTENT_METHODS = new Set<unknown>(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']);

/**
 * What one attempt has sent. Whatever would run a method again asks this, and keeps no rule of its own.
 * An entry is also made in the ledgers of the enclosing attempts and callers.
 */
export class Ledger {
  /** Set on the attempt that runs the method. */
  waits: Waits | undefined;
  /** A watcher saw the method do something. */
  hasShownWork = false;
  /** Connections of its caller's transactions, on which an attempt that was given up may send no more. */
  barred: WeakSet<object> | undefined;
  /** It was surely in such a transaction, so it may write on no other connection either. */
  isStranded = false;
  /** The server rolled back a transaction of its own, because the connection was lost. */
  hasLostTransaction = false;
  private gravest: Hazard | undefined;
  private inFlight: InFlight | undefined;
  private joined: Set<JoinedTransaction> | undefined;
  /** The errors of watched statements, whose own entry says what became of the work. */
  private explained: WeakSet<object> | undefined;

  constructor(
    readonly owner: LedgerOwner,
    private parent: Ledger | undefined,
  ) {}

  /** This ledger and those that enclose it, innermost first. */
  get chain(): Ledger[] {
    const chain: Ledger[] = [this];
    for (let outer = this.parent; outer; outer = outer.parent) chain.push(outer);
    return chain;
  }

  get isBarred(): boolean {
    return this.barred !== undefined || this.parent?.isBarred === true;
  }

  get isInCallersTransaction(): boolean {
    return this.joined !== undefined;
  }

  get isBusy(): boolean {
    return this.hazardInFlight() !== undefined;
  }

  /** The attempt may have had an effect, or may yet. */
  get isInDoubt(): boolean {
    return this.gravest?.isInDoubt === true || this.isBusy;
  }

  /** Why the method may not run again after this failure, if it may not. */
  hazardOfRepeating(error: unknown, verdict: FullVerdict): Hazard | undefined {
    return this.settledHazard(error, verdict) ?? (this.owner.idempotent ? undefined : this.hazardInFlight());
  }

  /** The same, less the work in flight, which may yet turn out harmless. */
  settledHazard(error: unknown, verdict: FullVerdict): Hazard | undefined {
    const hazard = this.hazardToTransaction();
    if (hazard || this.owner.idempotent) return hazard;
    return this.gravest ?? (this.isSafeFailure(error, verdict) ? undefined : failureHazard(false));
  }

  /** Why only the owner of the caller's transaction may handle a failure. */
  hazardToTransaction(): Hazard | undefined {
    return this.joined && firstFound([...this.joined], (transaction) => transaction.hazardTo(this));
  }

  /** What became of the work of a run that failed so. */
  deliveryOf(error: unknown, { delivery }: Verdict): Delivery {
    if (this.gravest?.reason === 'write-begun' || this.gravest?.reason === 'unseen-wait') return 'unknown';
    if (this.hazardInFlight()?.reason === 'write-begun') return 'unknown';
    return delivery === 'unknown' && this.explains(error) ? 'rejected' : delivery;
  }

  /** A method that is not idempotent is taken to have written, unless all that it did was seen. */
  noteSuccess(unseenWork: Hazard): void {
    if (this.owner.idempotent) return;
    if (!this.hasShownWork || this.waits?.hasWaited) this.noteUpwards(unseenWork);
  }

  noteFailure(error: unknown, verdict: FullVerdict, wasCutOff: boolean): void {
    if (!wasCutOff && this.isSafeFailure(error, verdict)) return;
    const isInDoubt = wasCutOff || isRetryable(verdict) || this.waits?.hasWaited === true;
    this.noteUpwards(failureHazard(isInDoubt));
  }

  note(hazard: Hazard): void {
    this.gravest = graver(this.gravest, hazard);
  }

  /** A write reaches every caller. A mere suspicion stops at a method that is said to be idempotent. */
  noteUpwards(hazard: Hazard): void {
    this.note(hazard);
    const { parent, owner } = this;
    if (hazard.reason === 'write-begun' || parent?.owner === owner || !owner.idempotent)
      parent?.noteUpwards(hazard);
  }

  /** Enters work that is under way, until `end` is called with the same hazard. */
  begin(hazard: Hazard, poll?: () => void): void {
    (this.inFlight ??= new InFlight()).add(hazard, poll);
  }

  end(hazard: Hazard, poll?: () => void): void {
    this.inFlight?.remove(hazard, poll);
  }

  join(transaction: JoinedTransaction): void {
    const joined = (this.joined ??= new Set());
    for (const earlier of joined) if (earlier.isCommitted) joined.delete(earlier);
    joined.add(transaction);
  }

  explain(error: unknown): void {
    if (isObject(error)) (this.explained ??= new WeakSet()).add(error);
  }

  /** Lets go of callers that are over, or a method that keeps starting itself would hold all its past runs. */
  skipFinishedCallers(): void {
    while (this.parent?.owner.isOver) this.parent = this.parent.parent;
  }

  private hazardInFlight(): Hazard | undefined {
    return this.inFlight?.hazard;
  }

  private isSafeFailure(error: unknown, { delivery, method, followsLostConnection }: FullVerdict): boolean {
    if (followsLostConnection && this.hasLostTransaction) return true;
    return delivery !== 'unknown' || IDEMPOTENT_METHODS.has(method) || this.explains(error);
  }

  private explains(error: unknown): boolean {
    const { explained } = this;
    return explained !== undefined && causeChain(error).some((link) => isObject(link) && explained.has(link));
  }
}
