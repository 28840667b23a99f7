import { randomUUID } from 'node:crypto';
import { type Delivery, type Diagnosis, type FailureKind, worstDelivery } from '../classify/verdict.js';
import { currentScope, type RequestContext, type Scope } from '../context/scope.js';
import type { RefusalException } from '../exceptions/refusal.exception.js';
import { withoutStack } from '../exceptions/without-stack.js';
import type { FailureRecord } from '../failure/failure-ledger.js';
import type { TaskOptions } from '../jobs/task.js';
import type { CallEventDetails, RefusalReason } from '../runtime/events.js';
import { now } from '../time/clock.js';
import { Attempt } from './attempt.js';
import type { Flag } from './flag.js';
import { IdempotencyKeys } from './idempotency-keys.js';
import type { Operation } from './operation.js';

/** One invocation of a method, with its receiver and arguments. */
export interface Work {
  readonly self: unknown;
  readonly args: readonly unknown[];
  /** Runs the method once. */
  run(attempt: Attempt): unknown;
  /** Turns what a fallback returned into what the method would have. */
  adopt?(substitute: unknown): unknown;
  /** For a stream: its value, if it gave exactly one and has ended. */
  wholeResult?(): { readonly value: unknown } | undefined;
}

/** Options for the next call of one operation. They travel in the scope, past any other decorator's wrapper. */
export interface Directive extends TaskOptions {
  readonly operation: Operation;
  /** The call that took them. */
  call?: Call;
}

/** Why a call was cut short: its own total timeout, or its caller's signal or deadline. */
export interface Abort {
  readonly reason: unknown;
  readonly by: 'timeout' | 'caller';
}

/** The state of one guarded call, which its policies share. */
export class Call {
  readonly startedAt = now();
  readonly request: RequestContext | undefined;
  readonly directive: Directive | undefined;
  /** The scope that the call was made in. It is let go when the call is over. */
  origin: Scope | undefined;
  /** The guarded method that made this call. */
  parent: Attempt | undefined;
  attempt = new Attempt(this, 1);
  /** How many times the method has run. */
  attempts = 0;
  /** The worst delivery of the failed attempts. */
  delivery: Delivery = 'not-sent';
  /** When the call's own total timeout expires. */
  expiresAt = Infinity;
  aborted: Abort | undefined;
  /** Raised while the circuit that the call goes through is open. */
  circuitOpen: Flag | undefined;
  /** The failure of a nested call that the last attempt passed on. */
  nestedFailure: FailureRecord | undefined;
  /** The call's own failure, once its retries are over. */
  failure: FailureRecord | undefined;

  /** A retry gave up, here or below, so no enclosing one may repeat the failure. */
  retriesSpent = false;

  private key: string | undefined;
  private keys: IdempotencyKeys | undefined;
  private diagnosed: { readonly error: unknown; readonly diagnosis: Diagnosis } | undefined;
  private interrupt: ((reason: unknown) => void) | undefined;

  constructor(
    readonly operation: Operation,
    readonly work: Work,
  ) {
    const scope = (this.origin = currentScope());
    this.request = scope?.request;
    this.parent = scope?.attempt?.running ? scope.attempt : undefined;
    if (scope?.directive?.operation === operation && !scope.directive.call) {
      this.directive = scope.directive;
      this.directive.call = this;
      this.key = this.directive.idempotencyKey;
    }
  }

  get deadline(): number {
    return this.parent?.running ? Math.min(this.expiresAt, this.parent.deadline) : this.expiresAt;
  }

  /** A nested call has the same key on each attempt of its caller, whose retry would otherwise repeat it. */
  get idempotencyKey(): string {
    return (this.key ??= this.parent?.keyFor(this.operation.name, this.work.args) ?? randomUUID());
  }

  get nestedKeys(): IdempotencyKeys {
    return (this.keys ??= new IdempotencyKeys(this.idempotencyKey));
  }

  get elapsedMs(): number {
    return now() - this.startedAt;
  }

  /** With nobody listening, no event need be built. */
  get isObserved(): boolean {
    return this.operation.runtime.events.observed;
  }

  /** A caller's abort is a cancellation, whatever its reason looks like. */
  kindOf(error: unknown): FailureKind {
    return this.aborted?.by === 'caller' ? 'cancelled' : this.diagnose(error).kind;
  }

  beginNextAttempt(): void {
    this.attempt = new Attempt(this, this.attempt.number + 1);
    this.diagnosed = undefined;
  }

  /** Classifies a failure once, so that every policy reads the same verdict. */
  diagnose(error: unknown): Diagnosis {
    if (!this.diagnosed || !Object.is(this.diagnosed.error, error)) {
      this.diagnosed = { error, diagnosis: this.operation.runtime.diagnose(error) };
    }
    return this.diagnosed.diagnosis;
  }

  noteFailedAttempt(error: unknown, nestedFailure: FailureRecord | undefined): void {
    const mayHaveHappened = this.attempt.writes > 0 || this.aborted !== undefined;
    this.delivery = worstDelivery(this.delivery, mayHaveHappened ? 'unknown' : this.diagnose(error).delivery);
    this.nestedFailure = nestedFailure;
    if (nestedFailure?.retriesSpent) this.retriesSpent = true;
  }

  /** Ends the call now, wherever it is waiting. */
  abort(reason: unknown, by: Abort['by']): void {
    if (this.aborted) return;
    this.aborted = { reason, by };
    this.nestedFailure = undefined;
    this.interrupt?.(reason);
    this.attempt.abort(reason);
  }

  /** Waits until `begin` calls `done`, or the call is aborted. `begin` returns its own clean-up. */
  waitFor<Value>(begin: (done: (value: Value) => void) => () => void): Promise<Value> {
    if (this.aborted) return Promise.reject(this.aborted.reason);
    return new Promise((resolve, reject) => {
      const finish =
        <Outcome>(settle: (outcome: Outcome) => void) =>
        (outcome: Outcome): void => {
          this.interrupt = undefined;
          cleanUp();
          settle(outcome);
        };
      const cleanUp = begin(finish<Value>(resolve));
      this.interrupt = finish(reject);
    });
  }

  /** Turns the attempt away before the method runs. */
  refuse(policy: string, reason: RefusalReason, create: () => RefusalException): Promise<never> {
    this.emit({ type: 'rejected', reason }, policy);
    return Promise.reject(withoutStack(create));
  }

  emit(details: CallEventDetails, policy = this.operation.policy): void {
    const { events } = this.operation.runtime;
    if (events.observed)
      events.emit({ ...details, policy, operation: this.operation.name, requestId: this.request?.id });
  }
}
