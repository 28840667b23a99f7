import { LRUCache } from 'lru-cache/raw';

const SECONDS = 30;
const MAX_NAMES = 20;

/** How often each of a few things has happened in the last 30 seconds. */
export class RecentCounts {
  /** By name, the count of each second. */
  private readonly counts = new LRUCache<string, Map<number, number>>({ max: MAX_NAMES });

  add(name: string): void {
    const [seconds, second] = [this.counts.get(name) ?? new Map<number, number>(), currentSecond()];
    if (!seconds.has(second)) forgetOld(seconds);
    this.counts.set(name, seconds.set(second, (seconds.get(second) ?? 0) + 1));
  }

  read(): [name: string, count: number][] {
    return [...this.counts].flatMap(([name, seconds]): [string, number][] => {
      forgetOld(seconds);
      return seconds.size === 0 ? [] : [[name, [...seconds.values()].reduce((sum, count) => sum + count)]];
    });
  }
}

const currentSecond = (): number => Math.floor(performance.now() / 1_000);

function forgetOld(seconds: Map<number, number>): void {
  for (const second of seconds.keys()) if (second <= currentSecond() - SECONDS) seconds.delete(second);
}
