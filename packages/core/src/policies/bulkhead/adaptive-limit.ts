import { now } from '../../../../platform/src/internal.js';
import { Backlog } from './backlog.js';
import { Baseline } from './baseline.js';
import { QueueDetector } from './queue-test.js';
import { Round, type Sample } from './round.js';

export interface LimitRange {
  readonly min: number;
  readonly max: number;
}

/** Overload that ends sooner is a burst, for which a long queue is worth having. */
const MAX_BURST_MS = 4_000;
/** After a queue has made much work time out, only half as long a one is allowed for this time. */
const CAUTION_MS = 30_000;
/** After so long with nothing running, no queue of ours is left, and what was found may no longer hold. */
const STALE_AFTER_MS = 1_000;
const TARGET_DECAY = 0.8;
const TEST_FACTOR = 2.5;

/**
 * Finds the concurrency that a dependency can take. It stays at `max` until a queue forms, since a refusal before that
 * would lose a good response. Then, by Little's law, it is the throughput times the latency that it aims for.
 */
export class AdaptiveLimit {
  private limit = Infinity;
  private targetMs = Infinity;
  private throughput = 0;
  private running = 0;
  private lastStartAt = 0;
  private lastEndAt = 0;
  private round = new Round(now());
  private backlog = new Backlog();
  private readonly baseline = new Baseline();
  /** What ran when the queue was found, with room for chance. */
  private held = 0;
  private wasOverloaded = false;
  /** The limit is raised for one round, to see whether the latency follows. */
  private isTesting = false;
  private overloadedSince: number | undefined;
  private swampedAt = -Infinity;
  private queueTest = new QueueDetector();
  /** Set while work times out. An answer, or a pause, of this length shows that there is room. */
  private probeMs: number | undefined;

  constructor(private readonly range: LimitRange) {}

  get value(): number {
    if (this.isStale) return this.range.max;
    return Math.min(this.range.max, Math.max(this.range.min, Math.ceil(this.limit)));
  }

  /** Hung work must not hide a recovery, so a probe may pass now and then. */
  get hasRoom(): boolean {
    return this.running < this.value || now() - this.lastStartAt > (this.probeMs ?? Infinity);
  }

  private get isLifted(): boolean {
    return this.limit === Infinity;
  }

  private get isStale(): boolean {
    return !this.isLifted && this.running === 0 && now() - this.lastEndAt > STALE_AFTER_MS;
  }

  noteStart(): void {
    if (this.isStale) this.startAfresh();
    this.running += 1;
    this.lastStartAt = now();
  }

  noteRefusal(): void {
    this.round.noteRefusal();
  }

  /** Work that never reached the dependency has no sample. */
  noteEnd(sample: Sample | undefined): void {
    this.running -= 1;
    this.lastEndAt = now();
    if (!sample) return;
    if (!this.isLifted && !sample.timedOut) this.noteAnswer(sample);
    this.round.add(sample, now());
    if (this.round.isOver) this.adjust(this.round);
  }

  /** A recovery does not wait for the end of a round, which takes long when little is running. */
  private noteAnswer({ durationMs, timeoutMs }: Sample): void {
    if (durationMs < (this.probeMs ?? 0)) {
      // One more for each, which doubles it with each latency.
      this.limit = this.value + 1;
      if (this.round.isSwamped) this.round = new Round(now(), this.running);
    }
    const isIdle = this.running < Math.min(this.value / 4, this.baseline.concurrencyAt(this.throughput));
    if (isIdle && this.baseline.isMet(durationMs, timeoutMs)) this.startAfresh();
  }

  private startAfresh(): void {
    this.lift();
    this.round = new Round(now());
  }

  private adjust(round: Round): void {
    const { isSwamped, throughput } = round;
    const isOverloaded = isSwamped || (round.wasFull && !this.isLifted);
    this.baseline.learn(round, this.isLifted && !this.backlog.isPilingUp);
    // A round under overload is long enough to stand alone, and a burst must not be judged by the quiet before it.
    const standsAlone = isSwamped || this.wasOverloaded || (this.isLifted && throughput > this.throughput);
    this.throughput = round.blend(this.throughput, throughput, standsAlone ? 0 : round.latencyMs);
    this.probeMs = isSwamped ? round.timeoutMs / 4 : undefined;
    if (isSwamped) this.swampedAt = now();

    if (isOverloaded) this.tighten(round);
    else if (!this.wasOverloaded) this.watch(round);
    this.wasOverloaded = isOverloaded && !this.isLifted;
    this.round = new Round(now(), this.wasOverloaded ? this.running : 0);
  }

  /** Refuses only what would be late, and never cuts below what ran, since the dependency may merely be slower. */
  private watch(round: Round): void {
    const { backlog, baseline, running, isLifted } = this;
    const { latencyMs, timeoutMs } = round;
    backlog.add(running, round.throughput);
    if (backlog.hasSettled && !isLifted) baseline.adopt(round);
    const hasQueue = isLifted
      ? backlog.isPilingUp && latencyMs > baseline.lowestTarget(timeoutMs)
      : !baseline.isMet(latencyMs, timeoutMs);
    if (!hasQueue) return this.lift();

    const share = now() - this.swampedAt < CAUTION_MS ? 0.5 : 1;
    this.aimFor(Math.min(baseline.highestTarget(timeoutMs) * share, this.targetMs / TARGET_DECAY), round);
    if (isLifted) this.held = running + 3 * Math.sqrt(running);
    this.limit = Math.max(this.held, this.throughput * this.targetMs);
    this.queueTest = new QueueDetector();
  }

  /** Calls are refused anyway, so a shorter queue costs no answer. */
  private tighten(round: Round): void {
    if (this.queueTest.findsNoQueue(round, this.value, this.range.min) && round.latencyMs > this.targetMs) {
      this.baseline.adopt(round);
      return this.lift();
    }
    // A sudden rise may be the dependency's own. A higher limit tells that sooner than cuts, and loses no answer.
    const hasJumped = round.latencyMs > this.targetMs * 2 && round.latencyMs < round.timeoutMs / 3;
    this.isTesting = hasJumped && !this.isTesting;
    if (this.isTesting) {
      this.limit = this.value * TEST_FACTOR;
      return;
    }

    const isLasting = now() - (this.overloadedSince ??= now()) > MAX_BURST_MS;
    this.aimFor(this.targetMs * (isLasting ? TARGET_DECAY : 1), round);
    if (round.hasLateTimeouts) this.targetMs = Math.min(this.targetMs, round.timeoutMs / 2);
    this.limit = Math.max(round.isSwamped ? 0 : this.value / 2, this.throughput * this.targetMs);
    this.held = 0;
    this.backlog = new Backlog();
  }

  private aimFor(latencyMs: number, { timeoutMs }: Round): void {
    this.targetMs = Math.max(latencyMs, this.baseline.lowestTarget(timeoutMs));
  }

  private lift(): void {
    this.limit = this.targetMs = Infinity;
    this.wasOverloaded = false;
    this.overloadedSince = this.probeMs = undefined;
    this.queueTest = new QueueDetector();
  }
}
