import type { Lease } from '../../../core/src/internal.js';
import { RenewingLease } from '../../../platform/src/internal.js';
import { UNDO_PREFIX } from '../steps/step-runner.js';
import type { ClaimedJob } from '../store/job-store.js';

export const cancellation = (): DOMException => new DOMException('The job was cancelled', 'AbortError');

/** One worker's hold on one job: it renews the lock, and aborts the work when that must end. */
export class JobLease implements Lease {
  /** Why the work was told to stop, other than a cancellation. */
  interruption: 'lost' | 'shutdown' | undefined;
  /** Called twice a second, or as often as the lock is renewed. */
  onTick: (() => void) | undefined;
  private readonly undoing = new AbortController();
  private readonly doing = new AbortController();
  private readonly lease: RenewingLease;

  constructor(job: ClaimedJob, durationMs: number) {
    this.lease = new RenewingLease({
      durationMs,
      renew: () => job.renew(),
      onLost: () => this.interrupt('lost'),
      onTick: () => this.onTick?.(),
    });
  }

  /** A cancellation leads to undoing, so it must not abort that. */
  signalFor(stepId: string): AbortSignal {
    return (stepId.startsWith(UNDO_PREFIX) ? this.undoing : this.doing).signal;
  }

  /** Checks the clock, since after a stall the job's own code may run before any timer does. */
  loss(): unknown {
    this.lease.checkExpiry();
    return this.interruption === 'lost' ? this.undoing.signal.reason : undefined;
  }

  interrupt(why: 'lost' | 'shutdown'): void {
    if (this.interruption) return;
    this.interruption = why;
    if (why === 'lost') this.lease.release();
    const message = why === 'lost' ? 'The worker lost its lock on the job' : 'The worker is shutting down';
    const reason = new DOMException(message, 'AbortError');
    this.undoing.abort(reason);
    this.doing.abort(reason);
  }

  cancel(): void {
    this.doing.abort(cancellation());
  }

  /** What the job left running is on its own from here. */
  release(): void {
    this.lease.release();
  }
}
