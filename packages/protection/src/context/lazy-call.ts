import type { Scope } from '../../../core/src/internal.js';
import type { FailedStep } from '../../../ledger/src/internal.js';
import type { Stop } from '../../../platform/src/internal.js';
import type { ClientCall, Cut, SentCall, Target } from '../adapter/client-adapter.js';
import type { DeferredWait } from '../rules/freeze-detector.js';
import type { Server } from '../rules/server.js';

/** What was so when a call was sent. */
export interface CallOrigin {
  readonly target: Target;
  readonly scope: Scope | undefined;
  readonly earlierFailure: FailedStep | undefined;
  readonly sentAt: number;
}

/**
 * A statement or command on its way. Nearly all are answered at once, so this is the only object that they get.
 * The call that the rules work on is made from it after a failure, or when the answer is slow.
 */
export class LazyCall implements SentCall, CallOrigin, DeferredWait {
  readonly earlierFailure: FailedStep | undefined;
  readonly sentAt: number;
  position = -1;
  private made: ClientCall | undefined;
  private endWait: Stop | undefined;

  constructor(
    readonly target: Target,
    readonly scope: Scope | undefined,
    private readonly server: Server,
    private readonly host: { callFrom(origin: CallOrigin): ClientCall | undefined },
    private readonly cut: Cut | undefined,
  ) {
    this.earlierFailure = scope?.ledger?.failedStep;
    this.sentAt = server.countCall();
    if (cut && scope?.request) server.freezeDetector.defer(this);
  }

  get call(): ClientCall | undefined {
    return (this.made ??= this.host.callFrom(this));
  }

  beginWait(): void {
    this.endWait = this.call?.wait('read', this.cut!);
  }

  end(): void {
    this.server.freezeDetector.cancel(this);
    this.endWait?.();
  }
}
