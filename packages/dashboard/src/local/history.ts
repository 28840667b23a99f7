import type { ResilienceEvent } from '../../../module/src/index.js';
import type { Point, Traffic } from '../api/payload.js';
import { rootCauseOf } from './error-text.js';

const SECONDS = 60;
const RECENT_SECONDS = 5;
const SECONDS_PER_POINT = 3;
const MAX_SAMPLES = 200;

type Second = Record<'calls' | 'errors' | 'retries' | 'fallbacks' | 'refused' | 'p95Ms', number>;

const emptySecond = (): Second => ({ calls: 0, errors: 0, retries: 0, fallbacks: 0, refused: 0, p95Ms: 0 });
const sum = (seconds: readonly Second[], field: keyof Second): number =>
  seconds.reduce((total, second) => total + second[field], 0);
const pointOf = (seconds: readonly Second[]): Point => [
  sum(seconds, 'calls'),
  sum(seconds, 'errors'),
  Math.max(0, ...seconds.map(({ p95Ms }) => p95Ms)),
];

/** Counts one dependency's calls by the second. */
export class History {
  private readonly past: Second[] = Array.from({ length: SECONDS }, emptySecond);
  private current = emptySecond();
  private currentIndex = 0;
  private closedIndex = -Infinity;
  private samples: number[] = [];
  private cause: string | undefined;

  record(event: ResilienceEvent): void {
    this.advance();
    const second = this.current;
    if (event.type === 'circuit' && event.to === 'closed' && event.key === undefined)
      this.closedIndex = this.currentIndex;
    if (event.type === 'retry') second.retries += 1;
    if (event.type === 'fallback') second.fallbacks += 1;
    if (event.type !== 'success' && event.type !== 'failure') return;

    second.calls += 1;
    if (event.type === 'failure' && (event.kind === 'system' || event.kind === 'programming')) {
      // Once a second is enough, and a flood must stay cheap.
      if (second.errors++ === 0) this.cause = rootCauseOf(event.error);
    }
    if (event.type === 'failure' && event.attempts === 0) second.refused += 1;
    if (event.attempts === 0) return;
    // Past the cap, each call has an equal chance of being among the samples.
    const slot =
      this.samples.length < MAX_SAMPLES ? this.samples.length : Math.floor(Math.random() * second.calls);
    if (slot < MAX_SAMPLES) this.samples[slot] = event.elapsedMs;
  }

  /** Covers whole seconds only, and returns nothing if there was no call. */
  read(): Traffic | undefined {
    this.advance();
    const { past } = this;
    if (sum(past, 'calls') === 0) return undefined;
    const recentSeconds = Math.max(0, Math.min(RECENT_SECONDS, this.currentIndex - this.closedIndex - 1));
    const recent = pointOf(past.slice(SECONDS - recentSeconds));
    return {
      recent,
      points: Array.from({ length: SECONDS / SECONDS_PER_POINT }, (_, index) =>
        pointOf(past.slice(index * SECONDS_PER_POINT, (index + 1) * SECONDS_PER_POINT)),
      ),
      retries: sum(past, 'retries'),
      refused: sum(past, 'refused'),
      fallbacks: sum(past, 'fallbacks'),
      cause: recent[1] > 0 ? this.cause : undefined,
    };
  }

  private advance(): void {
    const index = Math.floor(performance.now() / 1_000);
    for (let turns = Math.min(index - this.currentIndex, SECONDS + 1); turns > 0; turns--) {
      const p95 = this.samples.toSorted((a, b) => a - b)[Math.ceil(this.samples.length * 0.95) - 1];
      this.past.push({
        ...this.current,
        p95Ms: p95 === undefined ? 0 : Math.max(0.1, Number(p95.toPrecision(2))),
      });
      this.past.shift();
      this.current = emptySecond();
      this.samples = [];
    }
    this.currentIndex = index;
  }
}
