import { EventEmitter } from 'node:events';
import Opossum from 'opossum';
import { LONGEST_TIMEOUT_MS, now } from '../../time/clock.js';
import type { CircuitState } from './circuit-handle.js';

const BUCKET_MS = 1_000;
const BUCKETS = 10;

type Statistics = Opossum.Status & { increment(counter: 'successes', latencyMs: number): void };

/**
 * opossum as a three-way switch with a reset timer and statistics. Its `fire()` is not used: that has
 * only a time window and one probe, and counts refusals as failures.
 */
export class OpossumSwitch {
  readonly opossum: Opossum;
  state: CircuitState = 'closed';
  /** When an open circuit is due to probe. */
  reopensAt = 0;

  private readonly options: Opossum.Options;
  private readonly emitter: EventEmitter;
  private readonly rotation = new EventEmitter();
  private nextOpenMs = 0;
  private bucket = 0;
  /** opossum's own record of the present second. */
  private counters: Opossum.Bucket;
  private readonly ownListeners: number;
  private outlastsTimer = false;

  constructor(
    name: string,
    /** For one that is opened through opossum itself. */
    firstOpenMs: number,

    private readonly onChange: (from: CircuitState, to: CircuitState) => void,
  ) {
    this.nextOpenMs = firstOpenMs;
    // opossum keeps this object, and reads `resetTimeout` from it each time that it opens.
    this.options = {
      name,
      timeout: false,
      resetTimeout: Math.min(firstOpenMs, LONGEST_TIMEOUT_MS),
      volumeThreshold: Number.MAX_SAFE_INTEGER,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
      rotateBucketController: this.rotation,
    };
    this.emitter = this.opossum = new Opossum(() => Promise.resolve(), this.options);
    this.opossum.on('close', () => this.enter('closed'));
    this.opossum.on('open', () => {
      if (this.state !== 'open') this.reopensAt = now() + this.nextOpenMs;
      this.outlastsTimer = this.reopensAt - now() > LONGEST_TIMEOUT_MS;
      this.enter('open');
    });
    this.opossum.on('halfOpen', () => (this.outlastsTimer ? this.rearm() : this.enter('half-open')));
    this.counters = this.opossum.status.window[0]!;
    this.ownListeners = this.successListeners;
    this.ageStatisticsOnRead();
  }

  open(forMs: number): void {
    this.nextOpenMs = forMs;
    this.options.resetTimeout = Math.min(forMs, LONGEST_TIMEOUT_MS);
    this.opossum.open();
  }

  /** Stays open until `close()`. */
  hold(): void {
    this.open(this.nextOpenMs);
    this.reopensAt = Infinity;
    this.outlastsTimer = true;
  }

  close(): void {
    this.opossum.close();
  }

  count(event: 'success' | 'failure' | 'reject', detail: unknown, latencyMs: number, at: number): void {
    this.ageStatistics(at);
    // With nobody else listening, the two events would only do this, at a tenth of a call's cost.
    if (event === 'success' && this.successListeners === this.ownListeners) {
      this.counters.fires += 1;
      this.counters.successes += 1;
      return;
    }
    this.emitter.emit('fire');
    // Told of a success while half-open, opossum would close before the other probes are in.
    if (event === 'success' && this.state === 'half-open')
      (this.opossum.status as Statistics).increment('successes', latencyMs);
    else this.emitter.emit(event, detail, latencyMs);
  }

  shutdown(): void {
    this.opossum.shutdown();
  }

  private get successListeners(): number {
    return this.emitter.listenerCount('fire') + this.emitter.listenerCount('success');
  }

  private enter(to: CircuitState): void {
    const from = this.state;
    this.state = to;
    if (from !== to) this.onChange(from, to);
  }

  private rearm(): void {
    this.options.resetTimeout = Math.min(this.reopensAt - now(), LONGEST_TIMEOUT_MS);
    this.opossum.open();
  }

  // Turning opossum's buckets on use, not on an interval, leaves an idle circuit with no timer to hold it.
  private ageStatistics(at: number): void {
    const current = Math.floor(at / BUCKET_MS);
    if (current === this.bucket) return;
    for (let turns = Math.min(current - this.bucket, BUCKETS); turns > 0; turns--)
      this.rotation.emit('rotate');
    this.bucket = current;
    this.counters = this.opossum.status.window[0]!;
  }

  private ageStatisticsOnRead(): void {
    const { status } = this.opossum;
    Object.defineProperty(status, 'stats', {
      get: (): unknown => {
        this.ageStatistics(now());
        return Reflect.get(Object.getPrototypeOf(status) as object, 'stats', status);
      },
    });
  }
}
