import type { Lease } from '../../../core/src/internal.js';
import { now } from '../../../platform/src/internal.js';
import { UNDO_PREFIX } from '../../../tools/src/internal.js';

const LONGEST_BEAT_MS = 500;

export const cancellation = (): DOMException => new DOMException('The job was cancelled', 'AbortError');

/** One worker's hold on one job: it renews the lock, and aborts the work when that must end. */
export class JobLease implements Lease {
  /** Why the work was told to stop, other than a cancellation. */
  interruption: 'lost' | 'shutdown' | undefined;
  /** Asked twice a second, or as often as the lock is renewed. */
  onBeat: (() => void) | undefined;
  private readonly undoing = new AbortController();
  private readonly doing = new AbortController();
  private readonly timer: NodeJS.Timeout;
  private heldUntil: number;
  private isRenewing = false;

  constructor(
    private readonly durationMs: number,
    /** Says whether the lock was still ours. */
    private readonly extend: () => Promise<boolean>,
  ) {
    this.heldUntil = now() + durationMs;
    this.timer = setInterval(() => this.beat(), Math.min(durationMs / 4, LONGEST_BEAT_MS));
  }

  /** A cancellation leads to undoing, so it must not abort that. */
  signalFor(unit: string): AbortSignal {
    return (unit.startsWith(UNDO_PREFIX) ? this.undoing : this.doing).signal;
  }

  /** By the clock, since after a stall the job's own code may run before any timer does. */
  loss(): unknown {
    if (now() > this.heldUntil) this.interrupt('lost');
    return this.interruption === 'lost' ? this.undoing.signal.reason : undefined;
  }

  interrupt(why: 'lost' | 'shutdown'): void {
    if (this.interruption) return;
    this.interruption = why;
    const reason = new DOMException(
      why === 'lost' ? 'The worker lost its lock on the job' : 'The worker is shutting down',
      'AbortError',
    );
    this.undoing.abort(reason);
    this.doing.abort(reason);
  }

  cancel(): void {
    this.doing.abort(cancellation());
  }

  /** What the job left running is on its own from here. */
  release(): void {
    clearInterval(this.timer);
    this.heldUntil = Infinity;
  }

  private beat(): void {
    if (this.loss() || this.isRenewing) return;
    this.onBeat?.();
    if (this.heldUntil - now() < this.durationMs * 0.8) void this.renew();
  }

  private async renew(): Promise<void> {
    const askedAt = now();
    this.isRenewing = true;
    const isOurs = await this.extend().catch(() => undefined);
    this.isRenewing = false;
    if (this.heldUntil === Infinity) return;
    if (isOurs) this.heldUntil = askedAt + this.durationMs;
    else if (isOurs === false) this.interrupt('lost');
  }
}
