import { type Ledger, mayHaveWritten } from '../../../ledger/src/internal.js';
import { Flag, now, startTimer } from '../../../platform/src/internal.js';
import type { Deadline } from '../context/scope.js';

/** A timer may fire a little early, and a service further on rounds the time that it is given. */
const SLACK_MS = 2;

/** Whether the request, or else the outermost call, may have changed anything. */
export function hasWritten({ outermost }: Ledger): boolean {
  return outermost.hasWrittenSince(0) || mayHaveWritten(outermost);
}

/** A caller's deadline. It stops work only while the request has written nothing, so that nothing is left half done. */
export class CallersDeadline implements Deadline {
  hasStoppedWork = false;
  private readonly cancelled = new Flag();

  constructor(
    private at: number,
    private readonly ledger: Ledger,
    /** The caller does not wait for work that goes on after the response. */
    private readonly isAnswered: () => boolean,
  ) {}

  get hasPassed(): boolean {
    return now() + SLACK_MS >= this.at;
  }

  get leftMs(): number {
    return this.isAnswered() || hasWritten(this.ledger) ? Infinity : Math.max(0, this.at - now());
  }

  /** The caller has given up before its time. */
  cancel(): void {
    this.at = Math.min(this.at, now());
    this.cancelled.raise();
  }

  watch(stop: () => void): () => void {
    const stopIfItMay = (): void => (this.leftMs < Infinity ? stop() : undefined);
    const { leftMs } = this;
    if (leftMs === 0) stop();
    const stopTimer = leftMs < Infinity ? startTimer(Math.ceil(leftMs), stopIfItMay) : undefined;
    const stopWatching = this.cancelled.watch(stopIfItMay);
    return () => {
      stopTimer?.();
      stopWatching();
    };
  }
}
