import type { LedgerOwner } from '../effects/ledger/ledger.js';
import { Step } from '../effects/ledger/step.js';
import { CallersTransactions } from '../effects/transactions/callers-transactions.js';
import type { RefusalException } from '../errors/exceptions/refusal.exception.js';
import { withoutStack } from '../errors/exceptions/without-stack.js';
import type { FailureRecord } from '../errors/failure/failure-log.js';
import { isObject } from '../errors/verdict/thrown-value.js';
import type { Delivery, FailureKind, FullVerdict } from '../errors/verdict/verdict.js';
import { now } from '../time/clock.js';
import { Attempt } from './attempt.js';
import { CallKeys } from './call-keys.js';
import type { EventDetails } from './events.js';
import type { Flag } from './flag.js';
import type { Operation } from './operation.js';
import { contextOf, currentScope, type RequestContext, type Scope } from './scope.js';
import type { CallOptions, Work } from './work.js';

/** A condition under which further attempts are pointless, such as an open circuit. */
export interface Halt {
  readonly reason: string;
  readonly flag: Flag;
}

/** One call of a guarded method, from its start to its answer. Its attempts are a tree below `root`. */
export class Call implements LedgerOwner {
  readonly startedAt = now();
  readonly request: RequestContext | undefined;
  /** A client was waiting for an answer when it began. */
  readonly hasClient: boolean;
  readonly root: Attempt;
  /** Its entry in the caller's ledger. */
  readonly step: Step | undefined;
  readonly callersTransactions: CallersTransactions;
  /** Neither its caller's abort nor its caller's deadline binds it. */
  outlivesCaller: boolean;
  /** The scope that the call was made in. It is let go when the call is over. */
  origin: Scope | undefined;
  /** The attempt whose code made this call, which may have ended since. */
  caller: Attempt | undefined;
  /** How many times the method has run. */
  attempts = 0;
  /** The worst delivery of the failed attempts. */
  delivery: Delivery = 'not-sent';
  halt: Halt | undefined;
  /** The latest failure of the method, if it only passed on that of a nested call. */
  passedOn: { readonly error: unknown; readonly nested: FailureRecord } | undefined;
  failure: FailureRecord | undefined;
  /** Its failure was tried enough, here or below, so no enclosing call may repeat it. */
  isFinal = false;
  isOver = false;
  /** Nothing has waited yet, so the time is still `startedAt`. */
  isStarting = true;

  private callKeys: CallKeys | undefined;
  private judged: { readonly error: unknown; readonly verdict: FullVerdict } | undefined;
  private overruled: WeakMap<object, FullVerdict> | undefined;

  constructor(
    readonly operation: Operation,
    readonly work: Work,
    readonly options: CallOptions | undefined,
  ) {
    const scope = (this.origin = currentScope());
    const caller = (this.caller = scope?.attempt);
    const parent = caller?.isRunning ? caller : undefined;
    this.request = scope?.request;
    this.hasClient = parent?.call.hasClient === true || this.request?.isAwaited === true;
    this.root = new Attempt(this, parent, scope?.ledger);
    this.step = scope?.ledger && new Step(scope.ledger, operation.asStep, 'wait');
    this.callersTransactions = new CallersTransactions(
      this.root.ledger,
      contextOf(scope),
      caller?.call.callersTransactions,
    );
    this.outlivesCaller = operation.outlivesCaller;
    operation.runtime.watching.catchUp();
  }

  get idempotent(): boolean {
    return this.operation.idempotent;
  }

  get keys(): CallKeys {
    if (this.callKeys) return this.callKeys;
    // Outermost first, since each needs its caller's.
    const lacking: Call[] = [this];
    for (let each = this.caller?.call; each && !each.callKeys; each = each.caller?.call) lacking.push(each);
    for (const call of lacking.toReversed()) call.callKeys = new CallKeys(call);
    return this.callKeys!;
  }

  /** It has sent an idempotency key that may have arrived before. */
  get isKeyedRepeat(): boolean {
    return this.callKeys?.isRepeat === true;
  }

  get elapsedMs(): number {
    return now() - this.startedAt;
  }

  /** With nobody listening, no event need be built. */
  get isObserved(): boolean {
    return this.operation.runtime.events.observed;
  }

  /** The time, with no look at the clock where none is needed. */
  now(): number {
    return this.isStarting ? this.startedAt : now();
  }

  /** A caller's abort is a cancellation, whatever its reason looks like. */
  kindOf(error: unknown): FailureKind {
    return this.root.aborted ? 'cancelled' : this.judge(error).kind;
  }

  /** Classifies a failure once, so that every policy reads the same verdict. */
  judge(error: unknown): FullVerdict {
    const overruled = isObject(error) ? this.overruled?.get(error) : undefined;
    if (overruled) return overruled;
    if (!this.judged || !Object.is(this.judged.error, error))
      this.judged = { error, verdict: this.operation.runtime.judge(error) };
    return this.judged.verdict;
  }

  /** For what only this call knows of an error, such as that it was another caller's timeout. */
  overrule(error: unknown, changes: Partial<FullVerdict>): void {
    const verdict = { ...this.judge(error), ...changes };
    if (isObject(error)) (this.overruled ??= new WeakMap()).set(error, verdict);
    else this.judged = { error, verdict };
  }

  /** Turns an attempt away before the method runs. */
  refuse(policy: string, reason: string, create: () => RefusalException): Promise<never> {
    this.emit({ type: 'rejected', reason }, policy);
    return Promise.reject(withoutStack(create));
  }

  emit<Details extends EventDetails>(details: Details, policy = this.operation.policy): void {
    const { events } = this.operation.runtime;
    if (events.observed)
      events.emit({ ...details, policy, operation: this.operation.name, requestId: this.request?.id });
  }

  finish(): void {
    this.isOver = true;
    this.origin = undefined;
    if (this.failure && this.delivery !== 'unknown') this.callKeys?.takeBack();
    this.step?.end();
    if (!this.caller) return;
    this.root.parent?.dismiss(this.root);
    this.root.ledger.skipFinishedCallers();
    if (this.caller.call.isOver) this.caller = undefined;
  }
}
