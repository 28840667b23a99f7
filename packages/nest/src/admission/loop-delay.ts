import { now } from '../../../platform/src/internal.js';

const TICK_MS = 20;
const CALM_READING_MS = 100;

/**
 * Reads how late the event loop is. Node's own monitor reports only between turns of the loop, and under
 * overload one turn can last seconds, so this can also be read from inside one.
 */
export class LoopDelay {
  private timer: NodeJS.Timeout | undefined;
  private tickedAt = 0;
  private readAt = 0;
  private worstMs = 0;

  constructor(
    private readonly limitMs: number,
    private readonly onReading: (delayMs: number) => void,
  ) {}

  start(): void {
    this.tickedAt = this.readAt = now();
    this.timer = setInterval(() => this.tick(), TICK_MS).unref();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** Reports a delay above the limit at once. One stall gives one reading, wherever it is noticed. */
  check(at = now()): void {
    if (this.timer && at - Math.max(this.tickedAt + TICK_MS, this.readAt) > this.limitMs)
      this.report(at, at - this.tickedAt - TICK_MS);
  }

  private tick(): void {
    const at = now();
    this.check(at);
    if (this.readAt <= this.tickedAt) this.worstMs = Math.max(this.worstMs, at - this.tickedAt - TICK_MS);
    if (at - this.readAt >= CALM_READING_MS) this.report(at, this.worstMs);
    this.tickedAt = at;
  }

  private report(at: number, delayMs: number): void {
    this.readAt = at;
    this.worstMs = 0;
    this.onReading(delayMs);
  }
}
