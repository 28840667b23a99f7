import type { Lease } from '../bulkhead/pool.js';
import { type RequestContext, runInScope, type Scope } from '../context/scope.js';
import { FailureLedger } from '../failure/failure-ledger.js';
import { now, startTimer } from '../time/clock.js';
import type { Call } from './call.js';

/** How long an attempt may go without an outcome. */
export interface TimeLimit {
  readonly timeoutMs: number;
  expire(call: Call): void;
}

/**
 * One try at the method. Its outcome and its end are two moments: after a timeout the caller has its
 * answer, while the method may still be running.
 */
export class Attempt implements Scope {
  /** When the method began. It stays undefined if a policy refused the attempt. */
  startedAt: number | undefined;
  running = false;
  /** The attempt runs the timer itself, which saves each call a promise. */
  timeLimit: TimeLimit | undefined;
  /** Writes that began here or in a nested call, and may have taken effect. */
  writes = 0;
  /** A nested call was answered by its fallback, so this attempt's result is no good one to keep. */
  usedFallback = false;
  /** The circuit that admitted this attempt. */
  circuit: object | undefined;
  /** The bulkhead slot, which is freed when the method really ends. */
  lease: Lease | undefined;
  /** An injected fault, which runs first and may keep the method from running. */
  prelude: (() => Promise<void>) | undefined;
  /** Stops work that needs no signal for it, such as a subscription. */
  onAbort: ((reason: unknown) => void) | undefined;

  private expiresAt = Infinity;
  private stopTimer: (() => void) | undefined;
  private aborted: { readonly reason: unknown } | undefined;
  private controller: AbortController | undefined;
  private ledger: FailureLedger | undefined;
  private fail: ((error: unknown) => void) | undefined;
  private outlivesOutcome = false;
  /** The unfinished guarded calls that the method made. */
  private nested: Set<Call> | undefined;

  constructor(
    readonly call: Call,
    readonly number: number,
  ) {}

  get request(): RequestContext | undefined {
    return this.call.request;
  }

  get attempt(): this {
    return this;
  }

  get failures(): FailureLedger {
    return (this.ledger ??= new FailureLedger());
  }

  /** Made on first use: a signal costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.aborted) this.controller.abort(this.aborted.reason);
    }
    return this.controller.signal;
  }

  get isAborted(): boolean {
    return this.aborted !== undefined;
  }

  get deadline(): number {
    return Math.min(this.expiresAt, this.call.deadline);
  }

  get elapsedMs(): number {
    return this.startedAt === undefined ? 0 : now() - this.startedAt;
  }

  run(): Promise<unknown> {
    const { call, timeLimit } = this;
    if (call.aborted) {
      this.end();
      return Promise.reject(call.aborted.reason);
    }

    this.startedAt = now();
    this.running = true;
    call.attempts += 1;
    if (timeLimit) {
      this.expiresAt = this.startedAt + timeLimit.timeoutMs;
      this.stopTimer = startTimer(timeLimit.timeoutMs, () => timeLimit.expire(call));
    }
    return new Promise((resolve, reject) => {
      this.fail = reject;
      const onValue = (value: unknown): void => {
        if (this.fail) this.succeed();
        if (!this.outlivesOutcome) this.end();
        resolve(value);
      };
      const onError = (error: unknown): void => {
        this.reject(error);
        this.end();
      };
      try {
        Promise.resolve(
          runInScope(this, () => this.prelude?.().then(() => call.work.run(this)) ?? call.work.run(this)),
        ).then(onValue, onError);
      } catch (error) {
        onError(error);
      }
    });
  }

  /** Fails the attempt now, and tells the method to stop. */
  abort(reason: unknown): void {
    if (!this.running || this.aborted) return;
    this.aborted = { reason };
    for (const nested of this.nested ?? []) {
      nested.abort(reason, 'caller');
      // Its time ran out while it was retrying, and repeating it would multiply those retries.
      this.call.retriesSpent ||= nested.retriesSpent || nested.attempt.number > 1;
    }
    this.reject(reason);
    this.controller?.abort(reason);
    this.onAbort?.(reason);
  }

  /** For a stream that has given its first value: it has succeeded, and runs untimed until `end()`. */
  keepRunning(): void {
    this.outlivesOutcome = true;
    this.succeed();
    this.expiresAt = this.call.expiresAt = Infinity;
  }

  end(): void {
    this.running = false;
    this.lease?.release();
    this.lease = undefined;
    // What the method left running is on its own from here.
    for (const nested of this.nested ?? []) nested.parent = undefined;
    this.nested = undefined;
  }

  /** Puts a nested call under this attempt's abort, for as long as both are running. */
  enclose(call: Call): void {
    if (this.aborted) call.abort(this.aborted.reason, 'caller');
    else (this.nested ??= new Set()).add(call);
  }

  dismiss(call: Call): void {
    this.nested?.delete(call);
  }

  /** An idempotency key for one of this attempt's requests or nested calls. */
  keyFor(target: string, payload: unknown): string {
    return this.call.nestedKeys.keyFor(this.number, target, payload);
  }

  /** Counts a write (1), or takes back one that proved harmless (-1), here and in every caller. */
  countWrite(change: 1 | -1): void {
    this.writes += change;
    this.call.parent?.countWrite(change);
  }

  /** The nearest enclosing attempt that is still running and passes the test. */
  findCaller(test: (caller: Attempt) => boolean): Attempt | undefined {
    let caller = this.call.parent;
    while (caller?.running && !test(caller)) caller = caller.call.parent;
    return caller?.running ? caller : undefined;
  }

  /** The same, starting with this attempt. */
  findSelfOrCaller(test: (attempt: Attempt) => boolean): Attempt | undefined {
    return test(this) ? this : this.findCaller(test);
  }

  private succeed(): void {
    this.fail = undefined;
    this.stopTimer?.();
    if (this.call.isObserved)
      this.call.emit({ type: 'attempt', attempt: this.number, elapsedMs: this.elapsedMs });
  }

  private reject(error: unknown): void {
    const { fail } = this;
    if (!fail) return;
    this.fail = undefined;
    this.stopTimer?.();
    this.call.noteFailedAttempt(error, this.ledger?.find(error));
    const failure = { error, kind: this.call.kindOf(error) };
    this.call.emit({ type: 'attempt', attempt: this.number, elapsedMs: this.elapsedMs, failure });
    fail(error);
  }
}
