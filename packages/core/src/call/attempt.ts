import { FailureLog } from '../../../errors/src/internal.js';
import { type Context, Ledger, type Transaction } from '../../../ledger/src/internal.js';
import { isClockFaked, now, read, startTimer } from '../../../platform/src/internal.js';
import type { RequestContext, Scope } from '../context/scope.js';
import { type Abort, Abortable } from './abortable.js';
import type { AttemptObserver, AttemptTimer } from './attempt-observer.js';
import type { Call } from './call.js';
import { spreadAbort } from './spread-abort.js';
import type { Work } from './work.js';

interface Note {
  readonly topic: unknown;
  readonly value: unknown;
  readonly earlier: Note | undefined;
}

/** The attempt whose method started the code in this scope, even if it has ended. */
export function attemptIn(scope: Scope | undefined): Attempt | undefined {
  return scope?.attempt as Attempt | undefined;
}

/**
 * One way through the rest of the pipeline. A policy passes its attempt on, or forks it for each further run.
 * Its outcome and its end are two moments: after a timeout the caller has its result, while the method runs on.
 */
export class Attempt extends Abortable implements Scope, Context {
  readonly ledger: Ledger;
  /** What runs at the end of the pipeline. A policy may put something else in its place. */
  work: Work;
  /** When the method first began in it. It stays undefined if a policy refused the attempt. */
  startedAt: number | undefined;
  /** The number of the method's run, if this attempt reached the method. */
  number = 0;
  failure: { readonly error: unknown } | undefined;
  transactions: readonly Transaction[] | undefined;
  private expiresAt = Infinity;
  private stopTimer: (() => void) | undefined;
  private reminder: AttemptTimer | undefined;
  private holds = 0;
  hasCutOffNested = false;
  observers: AttemptObserver[] | undefined;
  forks: Attempt[] | undefined;
  /** The roots of the unfinished guarded calls that the method made. */
  nested: Set<Attempt> | undefined;
  private notes: Note | undefined;
  private log: FailureLog | undefined;

  constructor(
    readonly call: Call,
    /** The attempt that this one was forked from. For a root it is the caller's attempt, while that is running. */
    public parent: Attempt | undefined,
    enclosingLedger: Ledger | undefined,
    /** The call can succeed without this attempt, so no policy waits or takes a risk for it. */
    readonly isOptional = false,
  ) {
    super();
    this.ledger = new Ledger(call, enclosingLedger);
    this.work = call.work;
  }

  get request(): RequestContext | undefined {
    return this.call.request;
  }

  get attempt(): this {
    return this;
  }

  get context(): this {
    return this;
  }

  get failures(): FailureLog {
    return (this.log ??= new FailureLog());
  }

  /** The attempt that this one was forked from. */
  get outer(): Attempt | undefined {
    return this.parent?.call === this.call ? this.parent : undefined;
  }

  get isRunning(): boolean {
    return this.holds > 0;
  }

  /** The method has asked for its signal, and so may have stopped early. */
  get hasTakenSignal(): boolean {
    return this.hasSignal || this.hasCutOffNested;
  }

  get deadline(): number {
    let deadline = Infinity;
    for (
      let attempt: Attempt | undefined = this;
      attempt;
      attempt = attempt.call.outlivesCaller ? attempt.outer : attempt.parent
    )
      deadline = Math.min(deadline, attempt.expiresAt);
    return deadline;
  }

  get elapsedMs(): number {
    return this.startedAt === undefined ? 0 : now() - this.startedAt;
  }

  /** A new attempt with its own signal, deadline and ledger, which this one's abort and deadline also bind. */
  fork(isOptional = false): Attempt {
    const fork = new Attempt(this.call, this, this.ledger, isOptional || this.isOptional);
    fork.work = this.work;
    fork.aborted = this.aborted;
    if (this.forks) this.forks.push(fork);
    else this.forks = [fork];
    return fork;
  }

  /** Sets the deadline that code below it can read. Whoever sets it starts the timer. */
  limit(ms: number): void {
    this.expiresAt = this.call.now() + ms;
  }

  /** Calls `onDue` after so long, unless `settle` comes first. */
  remind(ms: number, onDue: () => void): void {
    this.stopTimer = startTimer(ms, onDue);
  }

  /** The same, for the attempt that runs the method: the timer is made only if that does not return at once. */
  remindIfSlow(reminder: AttemptTimer): void {
    // A test may move a fake clock before any microtask runs.
    if (isClockFaked()) this.remind(reminder.afterMs, () => reminder.onDue(this));
    else this.reminder = reminder;
  }

  /** Makes the timers that were put off, here and in what it was forked from. */
  startTimer(): void {
    for (let attempt: Attempt | undefined = this; attempt; attempt = attempt.outer) {
      const [due, { reminder }] = [attempt, attempt];
      due.reminder = undefined;
      if (reminder && !due.aborted)
        due.remind(Math.max(0, Math.ceil(reminder.afterMs - due.elapsedMs)), () => reminder.onDue(due));
    }
  }

  /** Ends the attempt's own timeout, since it has its outcome. */
  settle(): void {
    this.stopTimer?.();
    this.stopTimer = undefined;
    if (!this.aborted) this.expiresAt = Infinity;
  }

  /** Fails the attempt now, with all that is below it, and tells the method to stop. */
  abort(abort: Abort): void {
    if (this.aborted) return;
    this.aborted = abort;
    if (!abort.isInherited && !abort.isFromApp) this.call.noteOwnError(abort.reason);
    spreadAbort(this);
  }

  /** Ends the waits that listen to the method's signal, and lets the method go on. Returns whether there were any. */
  interrupt(reason: unknown): boolean {
    if (this.aborted || !this.isRunning) return false;
    this.call.noteOwnError(reason);
    const inForks = (this.forks ?? []).map((fork) => fork.interrupt(reason));
    return this.interruptSignal(reason) || inForks.includes(true);
  }

  /** Keeps the attempt from ending until `release`. The method holds it while it runs. */
  hold(): void {
    if (this.holds++ === 0) this.outer?.hold();
  }

  release(): void {
    if (--this.holds > 0) return;
    const { observers, nested } = this;
    this.observers = this.nested = undefined;
    // What the method left running is on its own from here.
    if (nested) for (const root of nested) root.parent = undefined;
    if (observers) for (const observer of observers) observer.onEnd();
    if (this.call.isOver) this.forgetCaller();
    this.outer?.release();
  }

  observe(observer: AttemptObserver): void {
    if (this.observers) this.observers.push(observer);
    else this.observers = [observer];
  }

  /** Puts a nested call under this attempt's abort, for as long as both are running. */
  enclose(root: Attempt): void {
    (this.nested ??= new Set()).add(root);
    if (!this.aborted || root.call.outlivesCaller) return;
    // In a transaction it may be the rollback, or the release of a lock.
    if (root.call.callersTransactions.isOpen) root.call.outlivesCaller = true;
    else root.abort({ ...this.aborted, isInherited: true });
  }

  /** Forgets a nested call or a fork that is over. */
  dismiss(inner: Attempt): void {
    if (inner.call !== this.call) this.nested?.delete(inner);
    else this.forks = this.forks?.filter((fork) => fork !== inner);
  }

  /** Once the call is over, drops whatever leads back to the code that made it, here and in its forks. */
  forgetCaller(): void {
    if (this.aborted || !this.isRunning) this.dropAbortListeners();
    if (!this.isRunning) {
      this.work = this.call.work;
      this.notes = undefined;
    }
    // Until its stack is read, an error holds the functions and timers that it was made in, with their async context.
    read(this.aborted?.reason, 'stack');
    read(this.failure?.error, 'stack');
    for (const fork of this.forks ?? []) fork.forgetCaller();
  }

  /** Leaves something for the code below, such as a permit that a nested call may borrow. */
  leaveNote(topic: unknown, value: unknown): void {
    this.notes = { topic, value, earlier: this.notes };
  }

  /** The nearest note on the topic, here or further out. */
  findNote<Value>(topic: unknown): Value | undefined {
    return this.find(({ notes }) => {
      let note = notes;
      while (note && note.topic !== topic) note = note.earlier;
      return note?.value as Value | undefined;
    });
  }

  /** The first thing that `pick` finds in this attempt or one further out. */
  find<Found>(pick: (attempt: Attempt) => Found | undefined): Found | undefined {
    for (let attempt: Attempt | undefined = this; attempt; attempt = attempt.parent) {
      const found = pick(attempt);
      if (found !== undefined) return found;
    }
    return undefined;
  }
}
