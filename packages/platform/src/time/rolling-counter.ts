const BUCKETS = 10;

/** Counts what happened in the last `spanMs`. Old counts expire a tenth of the span at a time. */
export class RollingCounter {
  private readonly buckets = Array.from({ length: BUCKETS }, () => 0);
  private readonly bucketMs: number;
  private newest = 0;
  private sum = 0;

  constructor(spanMs: number) {
    this.bucketMs = spanMs / BUCKETS;
  }

  add(at: number): void {
    this.expire(at);
    this.buckets[this.newest % BUCKETS]! += 1;
    this.sum += 1;
  }

  total(at: number): number {
    this.expire(at);
    return this.sum;
  }

  private expire(at: number): void {
    const current = Math.floor(at / this.bucketMs);
    if (current <= this.newest) return;
    for (let bucket = Math.max(this.newest, current - BUCKETS) + 1; bucket <= current; bucket++) {
      this.sum -= this.buckets[bucket % BUCKETS]!;
      this.buckets[bucket % BUCKETS] = 0;
    }
    this.newest = current;
  }
}
