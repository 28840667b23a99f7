import { RollingCounter } from '../../../../platform/src/internal.js';
import type { WindowSize } from './circuit-breaker.options.js';

export interface CallCounts {
  readonly calls: number;
  readonly failed: number;
  readonly slow: number;
}

/** The recent calls that a circuit judges by. */
export interface CallWindow {
  add(failed: boolean, slow: boolean, at: number): void;
  tally(at: number): CallCounts;
}

const FAILED = 1;
const SLOW = 2;

class CountWindow implements CallWindow {
  calls = 0;
  failed = 0;
  slow = 0;
  private readonly ring: Uint8Array;
  private next = 0;

  constructor(size: number) {
    this.ring = new Uint8Array(size);
  }

  add(failed: boolean, slow: boolean): void {
    const dropped = this.ring[this.next]!;
    this.ring[this.next] = (failed ? FAILED : 0) | (slow ? SLOW : 0);
    this.next = (this.next + 1) % this.ring.length;
    this.calls = Math.min(this.calls + 1, this.ring.length);
    this.failed += Number(failed) - (dropped & FAILED ? 1 : 0);
    this.slow += Number(slow) - (dropped & SLOW ? 1 : 0);
  }

  tally(): CallCounts {
    return this;
  }
}

class TimeWindow implements CallWindow {
  private readonly calls: RollingCounter;
  private readonly failed: RollingCounter;
  private readonly slow: RollingCounter;

  constructor(ms: number) {
    this.calls = new RollingCounter(ms);
    this.failed = new RollingCounter(ms);
    this.slow = new RollingCounter(ms);
  }

  add(failed: boolean, slow: boolean, at: number): void {
    this.calls.add(at);
    if (failed) this.failed.add(at);
    if (slow) this.slow.add(at);
  }

  tally(at: number): CallCounts {
    return { calls: this.calls.total(at), failed: this.failed.total(at), slow: this.slow.total(at) };
  }
}

export function createWindow(size: WindowSize): CallWindow {
  return 'calls' in size ? new CountWindow(size.calls) : new TimeWindow(size.ms);
}
