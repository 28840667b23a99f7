import { processWide } from '../../../platform/src/internal.js';
import type { Branches } from './branches.js';
import type { Hazard, StepName } from './hazard.js';
import type { WaitTracker } from './wait-tracker.js';

/** The guarded call, request or shared run that a ledger belongs to. */
export interface LedgerOwner {
  readonly idempotent: boolean;
  /** Has the user's word, where `idempotent` may be our guess. */
  readonly operation?: { readonly declaredIdempotent: boolean };
  readonly isOver: boolean;
}

/** A transaction that began outside the attempt, and that the attempt has used. */
export interface JoinedTransaction {
  hazardTo(ledger: Ledger): Hazard | undefined;
  readonly isCommitted: boolean;
}

/** A watched step that failed. */
export interface FailedStep extends StepName {
  /** The step is a write, and may have taken effect despite its error. */
  readonly mayHaveWritten: boolean;
  readonly isInTransaction: boolean;
  /** An HTTP response says what was delivered, where a driver's error says only what was done. */
  readonly isRequest: boolean;
}

/** Counts the steps that have not ended. An enclosing ledger counts them all as one. */
interface InFlight {
  count: number;
  latest: StepName;
}

const latestOf = (inFlight: InFlight | undefined): StepName | undefined =>
  inFlight?.count ? inFlight.latest : undefined;

const writes = processWide('writes', () => ({ count: 0 }));

/** The present position in the order of all writes, for `Ledger.hasWrittenSince`. */
export const writesSoFar = (): number => writes.count;

/** The owner of a ledger that only collects what happens below it. */
export const NO_CALL: LedgerOwner = { idempotent: false, isOver: false };

const IN_FLIGHT_KINDS = ['writesInFlight', 'othersInFlight', 'branchesInFlight'] as const;
type InFlightKind = (typeof IN_FLIGHT_KINDS)[number];

/**
 * The record of what one attempt did, which `proof.ts` reads. An entry also reaches the ledgers that enclose it,
 * and stops at the first that has one like it, so that its cost does not grow with the depth of calls.
 */
export class Ledger {
  /** Set while the method runs, on the attempt that runs it. */
  waits: WaitTracker | undefined;
  /** The method began a write, also in a transaction, or sent what may be one. It stays set whatever became of that. */
  hasBegunWrite = false;
  /** Set once the method has called `Promise.all` or one of its kin. */
  branches: Branches | undefined;
  failedStep: FailedStep | undefined;
  /** A write in a transaction that is not the attempt's own, and so not the attempt's to undo. */
  writeInOuterTransaction: Hazard | undefined;
  joined: Set<JoinedTransaction> | undefined;
  /** Set on an outermost ledger: a statement of a transaction has failed, or its connection was lost. */
  declare hasFailedInTransaction: boolean | undefined;
  /** Set on an outermost ledger. Each listener gets the inner ledger that begins or records a possible write. */
  declare writeListeners: Set<(writer: Ledger) => void> | undefined;
  /** Its code has sent something to the client of its own request. */
  hasResponded = false;
  /** Nothing will ask what it has read or waited for, so the busiest clients leave that out. */
  isOnlyForWrites = false;
  private hazards: Partial<Record<Hazard['kind'], Hazard>> | undefined;
  private writesInFlight: InFlight | undefined;
  private othersInFlight: InFlight | undefined;
  private branchesInFlight: InFlight | undefined;
  private latestWrite = 0;
  private isUnwatched = false;
  /** The ledger of the enclosing request, shared run or outermost call. Detached work has the same one. */
  readonly outermost: Ledger;

  constructor(
    readonly owner: LedgerOwner,
    public parent: Ledger | undefined,
    outermost: Ledger | 'itself' = parent?.outermost ?? 'itself',
  ) {
    this.outermost = outermost === 'itself' ? this : outermost;
  }

  /** Whether anything under the same outermost ledger has written, or sent what may be a write. */
  hasWrittenSince(moment: number): boolean {
    return this.outermost.latestWrite > moment || this.outermost.isUnwatched;
  }

  /** No watcher fills this ledger, so its request or outermost call may have written at any moment. */
  markUnwatched(): void {
    this.outermost.isUnwatched = true;
  }

  get writeInFlight(): StepName | undefined {
    return latestOf(this.writesInFlight);
  }

  get stepInFlight(): StepName | undefined {
    return this.writeInFlight ?? latestOf(this.othersInFlight) ?? latestOf(this.branchesInFlight);
  }

  /** A watcher saw a write that took effect, may have, or is under way. */
  get hasSeenWrite(): boolean {
    const write = this.find('write');
    return (write !== undefined && !write.isPresumed) || this.writeInFlight !== undefined;
  }

  /** The first hazard of this kind. */
  find(kind: Hazard['kind']): Hazard | undefined {
    return this.hazards?.[kind];
  }

  /** Records a hazard. A write reaches every caller; any other hazard stops at an idempotent method. */
  note(hazard: Hazard): void {
    if (hazard.kind === 'write' || hazard.kind === 'send' || hazard.kind === 'gap') this.announceWrite();
    if (hazard.kind === 'write' || hazard.kind === 'send') this.outermost.latestWrite = ++writes.count;
    for (let ledger: Ledger | undefined = this; ledger; ledger = ledger.parent) {
      const known = ledger.find(hazard.kind);
      const addsInformation =
        (hazard.isInDoubt && !known?.isInDoubt) || (known?.isPresumed && !hazard.isPresumed);
      if (known && !addsInformation) return;
      const leftRunning = ledger.waits ? undefined : ledger.branches?.firstPending;
      if (leftRunning && hazard.kind === 'write') hazard = { branch: leftRunning, ...hazard };
      (ledger.hazards ??= {})[hazard.kind] = hazard;
      if (hazard.kind !== 'write' && ledger.owner.idempotent && ledger.parent?.owner !== ledger.owner) return;
    }
  }

  /** Records an unwatched send. It waits until the next step, since the app's exception may yet declare it safe. */
  noteSend(send: Hazard): void {
    this.announceWrite();
    this.noteWriteBegun();
    this.outermost.latestWrite = ++writes.count;
    if (this.waits) this.waits.noteSend(send);
    else this.note(send);
  }

  /** Copies the hazards of a shared run, which count as this caller's own. */
  absorb({ hazards = {}, failedStep }: Ledger): void {
    for (const hazard of Object.values(hazards)) this.note(hazard);
    if (failedStep) this.noteFailedStep(failedStep);
  }

  noteWriteBegun(): void {
    for (let ledger: Ledger | undefined = this; ledger && !ledger.hasBegunWrite; ledger = ledger.parent)
      ledger.hasBegunWrite = true;
  }

  /** The first failure is kept, since those after it, such as a ROLLBACK's, follow from it. */
  noteFailedStep(step: FailedStep): void {
    if (step.isInTransaction) this.outermost.hasFailedInTransaction = true;
    for (let ledger: Ledger | undefined = this; ledger && !ledger.failedStep; ledger = ledger.parent)
      ledger.failedStep = step;
  }

  /** The client tries the failed step again, so its failure explains no later error. */
  forgetFailedStep(): void {
    const step = this.failedStep;
    for (let ledger: Ledger | undefined = this; step && ledger?.failedStep === step; ledger = ledger.parent)
      ledger.failedStep = undefined;
  }

  begin(step: StepName, isWrite: boolean): void {
    if (isWrite) {
      this.announceWrite();
      this.noteWriteBegun();
    }
    this.countUp(isWrite ? 'writesInFlight' : 'othersInFlight', step);
  }

  end(isWrite: boolean): void {
    this.countDown(isWrite ? 'writesInFlight' : 'othersInFlight');
  }

  beginBranches(branches: Branches): void {
    this.countUp('branchesInFlight', branches);
  }

  endBranches(): void {
    this.countDown('branchesInFlight');
  }

  join(transaction: JoinedTransaction): void {
    const joined = (this.joined ??= new Set());
    for (const earlier of joined) if (earlier.isCommitted) joined.delete(earlier);
    joined.add(transaction);
  }

  /** Whether the other ledger is this one, or that of something that it began. */
  encloses(other: Ledger | undefined): boolean {
    let ledger = other;
    while (ledger && ledger !== this) ledger = ledger.parent;
    return ledger === this;
  }

  /** Lets go of callers that are over, or a method that keeps starting itself would hold all its past runs. */
  skipFinishedCallers(): void {
    const former = this.parent;
    while (this.parent?.owner.isOver) this.parent = this.parent.parent;
    if (this.parent === former) return;
    for (const kind of IN_FLIGHT_KINDS) {
      if (!this[kind]?.count) continue;
      this.parent?.countUp(kind, this[kind].latest);
      former?.countDown(kind);
    }
  }

  private announceWrite(): void {
    this.outermost.writeListeners?.forEach((listener) => listener(this));
  }

  private countUp(kind: InFlightKind, step: StepName): void {
    for (let ledger: Ledger | undefined = this; ledger; ledger = ledger.parent) {
      const inFlight = (ledger[kind] ??= { count: 0, latest: step });
      inFlight.latest = step;
      if (inFlight.count++ > 0) return;
    }
  }

  private countDown(kind: InFlightKind): void {
    for (let ledger: Ledger | undefined = this; ledger; ledger = ledger.parent)
      if (--ledger[kind]!.count > 0) return;
  }
}
