/** The duration and outcome of one attempt. */
export interface Sample {
  readonly durationMs: number;
  /** The time that it was allowed, which may be `Infinity`. */
  readonly timeoutMs: number;
  readonly timedOut: boolean;
}

const MIN_SAMPLES = 20;
const MIN_MS = 250;
/** Where latencies differ widely, a round goes on until its mean is this sure, or it has so many samples. */
const RELATIVE_ERROR = 0.15;
const ENOUGH_SAMPLES = 300;

/** The samples between two decisions of an adaptive limit. */
export class Round {
  private samples = 0;
  private timeouts = 0;
  /** The attempts that ended in this round, including those whose sample was skipped. */
  private endings = 0;
  private refusals = 0;
  private totalMs = 0;
  private sumOfSquares = 0;
  private endedAt = 0;
  private answeredMs = 0;
  private longestAnswerMs = 0;
  private longestTimeoutMs = 0;
  private longestAllowedMs = 0;

  constructor(
    private readonly startedAt: number,
    /** The latency of work that began under the limit before says nothing of this one. */
    private toSkip = 0,
  ) {}

  private get durationMs(): number {
    return this.endedAt - this.startedAt;
  }

  /** The mean, since that is what ties concurrency to throughput. */
  get latencyMs(): number {
    return this.totalMs / this.samples;
  }

  get variance(): number {
    return Math.max(0, this.sumOfSquares / this.samples - this.latencyMs ** 2);
  }

  /** A client may give up sooner than we allow, and a stream may run on past its timeout. */
  get timeoutMs(): number {
    return (
      [this.longestTimeoutMs, this.longestAllowedMs].find((ms) => ms > this.longestAnswerMs * 0.9) ?? Infinity
    );
  }

  /** The limit held work back, and not only by chance. */
  get wasFull(): boolean {
    return this.refusals > this.endings * 0.02;
  }

  /** A queue delays all work. Timeouts among quick responses have another cause, which no limit would mend. */
  get hasLateTimeouts(): boolean {
    return this.timeouts > 0 && this.answeredMs >= (this.samples - this.timeouts) * this.timeoutMs * 0.7;
  }

  get isSwamped(): boolean {
    return this.hasLateTimeouts && this.timeouts > this.samples / 4;
  }

  /** The work that ends in a millisecond. What times out in a queue was not served. */
  get throughput(): number {
    const servedShare = this.isSwamped ? 1 - this.timeouts / this.samples : 1;
    return (this.endings * servedShare) / this.durationMs;
  }

  get isOver(): boolean {
    const { samples, latencyMs, variance } = this;
    if (samples < MIN_SAMPLES || this.durationMs < MIN_MS) return false;
    return samples >= ENOUGH_SAMPLES || variance / samples <= (RELATIVE_ERROR * latencyMs) ** 2;
  }

  /** Moves an average towards this round's value, and the further the longer the round was. */
  blend(average: number, value: number, memoryMs: number): number {
    return average + ((value - average) * this.durationMs) / (this.durationMs + memoryMs);
  }

  noteRefusal(): void {
    this.refusals += 1;
  }

  add({ durationMs, timeoutMs, timedOut }: Sample, now: number): void {
    this.endings += 1;
    if (this.toSkip > 0) {
      this.toSkip -= 1;
      return;
    }
    this.samples += 1;
    this.endedAt = now;
    this.totalMs += durationMs;
    this.sumOfSquares += durationMs ** 2;
    this.longestAllowedMs = Math.max(this.longestAllowedMs, timeoutMs);
    if (timedOut) {
      this.timeouts += 1;
      this.longestTimeoutMs = Math.max(this.longestTimeoutMs, durationMs);
    } else {
      this.answeredMs += durationMs;
      this.longestAnswerMs = Math.max(this.longestAnswerMs, durationMs);
    }
  }
}
