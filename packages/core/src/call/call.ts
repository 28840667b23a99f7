import type { Delivery, FailureKind, RefusalException } from '../../../errors/src/index.js';
import {
  type DescribeArgs,
  type FailureRecord,
  type FullVerdict,
  withoutStack,
  worstDelivery,
} from '../../../errors/src/internal.js';
import {
  CallersTransactions,
  type Hazard,
  type LedgerOwner,
  Step,
  type StepName,
} from '../../../ledger/src/internal.js';
import { type Flag, isObject, now } from '../../../platform/src/internal.js';
import { contextOf, kindOf, type RequestContext, type Scope, type ScopeKind } from '../context/scope.js';
import type { EventDetails } from '../events/event-bus.js';
import type { Runtime } from '../runtime/runtime.js';
import { Attempt, attemptIn } from './attempt.js';
import { CallKeys } from './call-keys.js';
import { type CallOptions, spentWork, type Work } from './work.js';

/** A condition under which further attempts are pointless, such as an open circuit. */
export interface RetryStop {
  readonly reason: string;
  readonly flag: Flag;
}

/** The guarded method, as its calls see it. */
export interface Callee {
  readonly runtime: Runtime;
  /** `Class.method`. */
  readonly name: string;
  /** The policy's name, or else the operation's. */
  readonly policy: string;
  readonly idempotent: boolean;
  /** The user declared it, whereas `idempotent` may be inferred. */
  readonly declaredIdempotent: boolean;
  readonly describeArgs: DescribeArgs | undefined;
  /** The hazard that is noted in the caller's ledger if the call did work that no watcher saw. */
  readonly unseenWork: Hazard;
  readonly asStep: StepName;
  readonly outlivesCaller: boolean;
  readonly isSilent: boolean;
  /** The decorators on its class cover it. */
  readonly hasClassPolicies: boolean;
  readonly idempotencyKeyOf: ((call: Call) => string | undefined) | undefined;
  /** The longest that one run of the method may take. */
  readonly timeLimitMs: number;
}

/** One call of a guarded method, from its start to its result. Its attempts form a tree below `root`. */
export class Call implements LedgerOwner {
  readonly startedAt = now();
  readonly request: RequestContext | undefined;
  /** A client was waiting for a response when the call began. */
  readonly hasClient: boolean;
  readonly root: Attempt;
  /** The call's entry in its caller's ledger, until the call is over. */
  step: Step | undefined;
  readonly callersTransactions: CallersTransactions;
  /** Neither its caller's abort nor its caller's deadline binds it. */
  outlivesCaller: boolean;
  /** The scope that the call was made in. It is let go when the call is over. */
  origin: Scope | undefined;
  /** Set unless it began at the app's start or in a script. */
  scopeKind: ScopeKind | undefined;
  /** The attempt whose code made this call, which may have ended since. */
  caller: Attempt | undefined;
  /** The outermost call whose repeat would make this call again. Unlike `caller`, it is kept for a method that runs on. */
  readonly outermost: Call;
  /** How many times the method has run. */
  attempts = 0;
  /** The worst delivery of the failed attempts, by `noteDelivery`. */
  delivery: Delivery = 'not-sent';
  /** The same, without the latest failed attempt. */
  earlierDelivery: Delivery = 'not-sent';
  /** The latest failure of the method, if it only passed on that of a nested call. */
  passedOn: { readonly error: unknown; readonly nested: FailureRecord } | undefined;
  failure: FailureRecord | undefined;
  isOver = false;
  /** Retries are used up, here or in a nested call, so no enclosing call may repeat this one. */
  isFinal = false;
  halt: RetryStop | undefined;
  /** Called when the method has returned or thrown, before that becomes the run's outcome. */
  onMethodEnd: ((hasFailed: boolean) => void) | undefined;

  /** Nothing has waited yet, so the time is still `startedAt`. */
  private isStarting = true;
  private callKeys: CallKeys | undefined;
  private classified: { readonly error: unknown; readonly verdict: FullVerdict } | undefined;
  private overruled: WeakMap<object, FullVerdict> | undefined;

  constructor(
    readonly operation: Callee,
    public work: Work,
    readonly options: CallOptions | undefined,
    scope: Scope | undefined,
  ) {
    this.origin = scope;
    const caller = (this.caller = attemptIn(scope));
    const parent = caller?.isRunning ? caller : undefined;
    const enclosing = caller?.call.outermost;
    // A job's step may be repeated after its call is over.
    this.outermost =
      enclosing && (parent || !enclosing.isOver || enclosing.options?.noteOwner) ? enclosing : this;
    this.request = scope?.request;
    this.scopeKind = kindOf(scope);
    this.hasClient = parent?.call.hasClient === true || this.request?.isAwaited === true;
    this.root = new Attempt(this, parent, scope?.ledger);
    this.step = scope?.ledger && new Step(scope.ledger, operation.asStep, 'wait');
    this.callersTransactions = new CallersTransactions(
      this.root.ledger,
      contextOf(scope),
      caller?.call.callersTransactions,
    );
    this.outlivesCaller = operation.outlivesCaller;
    const { watchers } = operation.runtime;
    if (watchers) watchers.checkBuiltIns();
    else scope?.ledger?.markUnwatched();
  }

  /** A write that was seen overrides our guess, and never the user's word. */
  get idempotent(): boolean {
    const { declaredIdempotent, idempotent } = this.operation;
    return declaredIdempotent || (idempotent && !this.root.ledger.hasSeenWrite);
  }

  get keys(): CallKeys {
    if (this.callKeys) return this.callKeys;
    // Outermost first, since each needs its caller's.
    const lacking: Call[] = [this];
    for (let each = this.caller?.call; each && !each.callKeys; each = each.caller?.call) lacking.push(each);
    for (const call of lacking.toReversed()) call.callKeys = new CallKeys(call);
    return this.callKeys!;
  }

  /** The call has sent an idempotency key that may have arrived before. */
  get isKeyedRepeat(): boolean {
    return this.callKeys?.isRepeat === true;
  }

  get elapsedMs(): number {
    return now() - this.startedAt;
  }

  /** With nobody listening, no event need be built. */
  get isObserved(): boolean {
    return this.operation.runtime.events.observed && !this.operation.isSilent;
  }

  markFinal(): void {
    this.isFinal = true;
  }

  /** Ends the call's synchronous start, after which `now()` reads the clock. */
  markStarted(): void {
    this.isStarting = false;
  }

  noteDelivery(delivery: Delivery): void {
    this.earlierDelivery = this.delivery;
    this.delivery = worstDelivery(this.delivery, delivery);
  }

  /** The time, with no look at the clock where none is needed. */
  now(): number {
    return this.isStarting ? this.startedAt : now();
  }

  /** A caller's abort is a cancellation, whatever its reason looks like. */
  kindOf(error: unknown): FailureKind {
    return this.root.aborted ? 'cancelled' : this.classify(error).kind;
  }

  /** Classifies a failure once, so that every policy reads the same verdict. */
  classify(error: unknown): FullVerdict {
    const overruled = isObject(error) ? this.overruled?.get(error) : undefined;
    if (overruled) return overruled;
    if (!this.classified || !Object.is(this.classified.error, error))
      this.classified = { error, verdict: this.operation.runtime.classify(error) };
    return this.classified.verdict;
  }

  /** Changes an error's verdict with what only this call knows, such as that it was another caller's timeout. */
  overrule(error: unknown, changes: Partial<FullVerdict>): void {
    const verdict = { ...this.classify(error), ...changes };
    if (isObject(error)) (this.overruled ??= new WeakMap()).set(error, verdict);
    else this.classified = { error, verdict };
  }

  /** Rejects an attempt before the method runs. */
  refuse(policy: string, reason: string, create: () => RefusalException): Promise<never> {
    this.emit({ type: 'rejected', reason }, policy);
    const refusal = withoutStack(create);
    this.noteOwnError(refusal);
    return Promise.reject(refusal);
  }

  /** The method would not have had this error without us, so it must not end a running app. */
  noteOwnError(error: unknown): void {
    const { scopeKind, operation, request } = this;
    // Taking the rejection needs a patch of `process.emit`.
    if (!scopeKind || operation.runtime.settings.watch === false) return;
    const source = { operation: operation.name, requestId: request?.id, scopeKind };
    operation.runtime.unawaitedFailures.expect(error, source);
  }

  emit<Details extends EventDetails>(details: Details, policy = this.operation.policy): void {
    const { events } = this.operation.runtime;
    if (this.isObserved)
      events.emit({ ...details, policy, operation: this.operation.name, requestId: this.request?.id });
  }

  finish(): void {
    this.isOver = true;
    this.origin = undefined;
    if (this.failure && this.delivery !== 'unknown') this.callKeys?.takeBack();
    if (this.step) this.leaveCaller(this.step);
  }

  /** A timer that the method has set keeps this call, so a link to its caller would keep every earlier run. */
  private leaveCaller(step: Step): void {
    const { root, caller } = this;
    step.end();
    this.step = undefined;
    root.parent?.dismiss(root);
    if (caller) root.ledger.skipFinishedCallers();
    // That of a shared run, which led to the call that began it.
    root.ledger.outermost.skipFinishedCallers();
    if (caller?.call.isOver) this.caller = undefined;
    // A stream's work holds its reader, whose context is the caller's.
    if (this.work.isStream) this.work = spentWork(this.work);
    root.forgetCaller();
  }
}
