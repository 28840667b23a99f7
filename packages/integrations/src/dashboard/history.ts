import type { ResilienceEvent } from '../../../nest/src/index.js';

const SECONDS = 60;
const MAX_SAMPLES = 200;

/** One second of one dependency. */
export interface Second {
  calls: number;
  errors: number;
  retries: number;
  fallbacks: number;
  refused: number;
  /** Of the calls that ran, or `null` if none did. */
  p95Ms: number | null;
}

const emptySecond = (): Second => ({
  calls: 0,
  errors: 0,
  retries: 0,
  fallbacks: 0,
  refused: 0,
  p95Ms: null,
});

/** The last minute of one dependency. */
export class History {
  private readonly past: Second[] = Array.from({ length: SECONDS }, emptySecond);
  private current = emptySecond();
  private currentIndex = 0;
  private samples: number[] = [];

  note(event: ResilienceEvent): void {
    this.advance();
    const second = this.current;
    if (event.type === 'retry') second.retries += 1;
    if (event.type === 'fallback') second.fallbacks += 1;
    if (event.type !== 'success' && event.type !== 'failure') return;

    second.calls += 1;
    if (event.type === 'failure' && (event.kind === 'system' || event.kind === 'programming'))
      second.errors += 1;
    if (event.type === 'failure' && event.attempts === 0) second.refused += 1;
    if (event.attempts === 0) return;
    // Past the cap, each call has an equal chance of being among the samples.
    const slot =
      this.samples.length < MAX_SAMPLES ? this.samples.length : Math.floor(Math.random() * second.calls);
    if (slot < MAX_SAMPLES) this.samples[slot] = event.elapsedMs;
  }

  /** Whole seconds, oldest first. */
  read(): readonly Second[] {
    this.advance();
    return this.past;
  }

  private advance(): void {
    const index = Math.floor(performance.now() / 1_000);
    for (let turns = Math.min(index - this.currentIndex, SECONDS + 1); turns > 0; turns--) {
      const p95 = this.samples.toSorted((a, b) => a - b)[Math.ceil(this.samples.length * 0.95) - 1];
      this.past.push({ ...this.current, p95Ms: p95 === undefined ? null : Math.round(p95 * 10) / 10 });
      this.past.shift();
      this.current = emptySecond();
      this.samples = [];
    }
    this.currentIndex = index;
  }
}
