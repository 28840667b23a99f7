import { EventEmitter } from 'node:events';
import Opossum from 'opossum';
import { now } from '../../../../platform/src/internal.js';
import type { CircuitState } from './circuit-handle.js';

const BUCKET_MS = 1_000;
const BUCKETS = 10;
const EVENTS = { closed: 'close', open: 'open', 'half-open': 'halfOpen' } as const;

/** An opossum breaker that shows a circuit's state, statistics and events, and decides nothing. */
export class OpossumMirror {
  readonly opossum: Opossum;
  private readonly emitter: EventEmitter;
  private readonly rotation = new EventEmitter();
  private bucket = 0;
  /** opossum's own record of the present second. */
  private counters: Opossum.Bucket;
  private hasListeners = false;

  constructor(name: string, circuit: { readonly state: CircuitState }) {
    this.emitter = this.opossum = new Opossum(() => Promise.resolve(), {
      name,
      timeout: false,
      volumeThreshold: Number.MAX_SAFE_INTEGER,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
      rotateBucketController: this.rotation,
    });
    this.counters = this.opossum.status.window[0]!;
    // One of its own listeners would start a reset timer.
    this.emitter
      .removeAllListeners('open')
      .on('open', () => Object.assign(this.counters, { isCircuitBreakerOpen: true }));
    this.emitter.on(
      'newListener',
      (event) => (this.hasListeners ||= event === 'fire' || event === 'success'),
    );

    const { status } = this.opossum;
    const is = (state: CircuitState): PropertyDescriptor => ({ get: () => circuit.state === state });
    Object.defineProperties(this.opossum, {
      closed: is('closed'),
      opened: is('open'),
      halfOpen: is('half-open'),
      pendingClose: is('half-open'),
    });
    Object.defineProperty(status, 'stats', {
      get: (): unknown => {
        this.age(now());
        return Reflect.get(Object.getPrototypeOf(status) as object, 'stats', status);
      },
    });
  }

  announce(state: CircuitState): void {
    this.age(now());
    this.emitter.emit(EVENTS[state]);
  }

  count(event: 'success' | 'failure' | 'reject', latencyMs: number, at: number): void {
    this.age(at);
    // With nobody else listening, the two events would only do this, at a tenth of a call's cost.
    if (event === 'success' && !this.hasListeners) {
      this.counters.fires += 1;
      this.counters.successes += 1;
      return;
    }
    this.emitter.emit('fire');
    this.emitter.emit(event, undefined, latencyMs);
  }

  shutdown(): void {
    this.opossum.shutdown();
  }

  /** Turning opossum's buckets on use, not on an interval, leaves an idle circuit with no timer to hold it. */
  private age(at: number): void {
    const current = Math.floor(at / BUCKET_MS);
    if (current === this.bucket) return;
    for (let turns = Math.min(current - this.bucket, BUCKETS); turns > 0; turns--)
      this.rotation.emit('rotate');
    this.bucket = current;
    this.counters = this.opossum.status.window[0]!;
  }
}
