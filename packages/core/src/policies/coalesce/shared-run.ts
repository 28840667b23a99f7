import { Ledger, type LedgerOwner, writesSoFar } from '../../../../ledger/src/internal.js';
import { copyKeepingClasses } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { Call } from '../../call/call.js';
import { freeCaller } from '../../call/waiting.js';
import { type Lease, newScope } from '../../context/scope.js';
import type { Next } from '../../operation/interceptor.js';

/** Given to a caller in place of an outcome that must not be shared with it. */
export const NOT_SHARED = Symbol('not shared');

interface Caller {
  readonly attempt: Attempt;
  /** The run that it is itself a part of. */
  readonly within: SharedRun | undefined;
  resolve(value: unknown): void;
  reject(error: unknown): void;
  stopWaiting?: (() => void) | undefined;
}

/** One run of the rest of the pipeline. It is a call of its own, so no caller's deadline or abort binds it. */
export class SharedRun implements Lease, LedgerOwner {
  readonly idempotent = false;
  readonly call: Call;
  isOver = false;
  /** Let go at the end, since what the method leaves running keeps this run. */
  private starter: Attempt | undefined;
  private readonly beganAt = writesSoFar();
  private readonly ledger: Ledger;
  private readonly callers = new Set<Caller>();

  constructor(
    starter: Attempt,
    private onOver: (() => void) | undefined,
  ) {
    this.starter = starter;
    const { call: first, work } = starter;
    const request = first.request && { id: first.request.id, isAwaited: first.hasClient, lease: this };
    // It has its starter's arguments and async context, and so may turn out to be in that one's transaction.
    const ledger = (this.ledger = new Ledger(this, starter.ledger, 'itself'));
    const scope = { ...newScope(request), ledger, kind: first.scopeKind };
    this.call = new Call(first.operation, work, undefined, scope);
  }

  /** A run in a transaction shares its outcome with no other caller. */
  get isInTransaction(): boolean {
    return this.call.callersTransactions.wasEverOpen;
  }

  /** A caller must see what its own request has written, and must not wait for a run that waits for it. */
  mayServe(attempt: Attempt): boolean {
    return !this.isInTransaction && !attempt.ledger.hasWrittenSince(this.beganAt) && !this.waitsFor(attempt);
  }

  start(next: Next): void {
    next(this.call.root).then(
      (value) => this.end((caller, isFirst) => caller.resolve(isFirst ? value : copyOf(value))),
      (error: unknown) => this.end((caller) => caller.reject(error)),
    );
    this.call.markStarted();
  }

  /** The run's outcome, unless the attempt is aborted first. */
  join(attempt: Attempt): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const caller: Caller = { attempt, within: runOf(attempt), resolve, reject };
      this.callers.add(caller);
      this.call.scopeKind ??= attempt.call.scopeKind;
      attempt.onAbort((reason) => {
        if (!this.callers.has(caller)) return;
        caller.stopWaiting = freeCaller(attempt, () => {
          reject(reason);
          if (this.callers.delete(caller) && this.callers.size === 0) this.abandon(attempt);
        });
      });
    });
  }

  /** The run may act for as long as one of its callers may. */
  loss(): unknown {
    let loss: unknown;
    for (const { attempt } of this.callers) {
      loss = attempt.request?.lease?.loss();
      if (!loss) break;
    }
    return loss;
  }

  /** Follows who waits for whom, from the run that the attempt is a part of. */
  private waitsFor(attempt: Attempt): boolean {
    const waiting = new Set([runOf(attempt)]);
    for (const run of waiting) for (const { within } of run?.callers ?? []) waiting.add(within);
    return waiting.has(this);
  }

  /** Cut off after its write, as when it has spent a token, it would lose what that gave. */
  private abandon({ aborted }: Attempt): void {
    if (this.ledger.writeInFlight || this.ledger.hasWrittenSince(this.beganAt)) return;
    this.onOver?.();
    this.call.root.abort({ ...aborted!, isInherited: false });
  }

  private end(tell: (caller: Caller, isFirst: boolean) => void): void {
    if (!this.call.root.aborted) this.onOver?.();
    this.isOver = true;
    this.call.finish();
    const [first] = this.callers;
    for (const caller of this.callers) {
      caller.stopWaiting?.();
      if (this.isInTransaction && caller.attempt !== this.starter) caller.resolve(NOT_SHARED);
      else tell(caller, caller === first);
    }
    this.callers.clear();
    this.starter = this.onOver = undefined;
  }
}

/** Finds the run by its shape, since the ESM and CommonJS builds each have the class. */
function runOf({ ledger }: Attempt): SharedRun | undefined {
  const { owner } = ledger.outermost;
  return Reflect.has(owner, 'callers') ? (owner as SharedRun) : undefined;
}

function copyOf(value: unknown): unknown {
  try {
    return value instanceof Response ? value.clone() : copyKeepingClasses(value);
  } catch {
    return NOT_SHARED;
  }
}
