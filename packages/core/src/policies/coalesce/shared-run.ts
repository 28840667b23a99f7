import type { Attempt } from '../../pipeline/attempt.js';
import { Call } from '../../pipeline/call.js';
import { copyKeepingClasses } from '../../pipeline/copy.js';
import type { Next } from '../../pipeline/interceptor.js';
import { type Lease, newScope, runInScope } from '../../pipeline/scope.js';

interface Caller {
  readonly lease: Lease | undefined;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** One run of the rest of the pipeline. It is a call of its own, so no caller's deadline or abort binds it. */
export class SharedRun implements Lease {
  readonly call: Call;
  private readonly callers = new Set<Caller>();

  constructor(
    { call: first, work }: Attempt,
    private readonly onOver: () => void,
  ) {
    const request = first.request && { id: first.request.id, isAwaited: first.hasClient, lease: this };
    this.call = runInScope(newScope(request), () => new Call(first.operation, work, undefined));
    this.call.root.leaveNote(this, true);
  }

  start(next: Next): void {
    next(this.call.root).then(
      (value) => this.end((caller, isLast) => caller.resolve(isLast ? value : copyOf(value))),
      (error: unknown) => this.end((caller) => caller.reject(error)),
    );
    this.call.isStarting = false;
  }

  /** The run's outcome, unless the attempt is aborted first. */
  join(attempt: Attempt): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const caller = { resolve, reject, lease: attempt.request?.lease };
      this.callers.add(caller);
      attempt.interrupt = (reason) => {
        reject(reason);
        if (this.callers.delete(caller) && this.callers.size === 0) this.abandon(attempt);
      };
    });
  }

  /** The run may act for as long as one of its callers may. */
  loss(): unknown {
    let loss: unknown;
    for (const { lease } of this.callers) {
      loss = lease?.loss();
      if (!loss) break;
    }
    return loss;
  }

  private abandon({ aborted }: Attempt): void {
    this.onOver();
    this.call.root.abort({ ...aborted!, isInherited: false });
  }

  private end(tell: (caller: Caller, isLast: boolean) => void): void {
    if (!this.call.root.aborted) this.onOver();
    this.call.finish();
    for (const caller of this.callers) {
      this.callers.delete(caller);
      try {
        tell(caller, this.callers.size === 0);
      } catch (fault) {
        caller.reject(fault);
      }
    }
  }
}

function copyOf(value: unknown): unknown {
  return value instanceof Response ? value.clone() : copyKeepingClasses(value);
}
