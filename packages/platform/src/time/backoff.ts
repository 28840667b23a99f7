/** How far a delay may move at random, as fractions of the delay. Jitter keeps many callers from retrying together. */
export interface Jitter {
  readonly below?: number;
  readonly above?: number;
}

/** The delay after a number of failures: `firstMs` after one, and then growing by the multiplier. */
export function exponentialDelay(firstMs: number, failures: number, multiplier = 2): number {
  // Zero times an overflowed factor would be NaN.
  return firstMs === 0 ? 0 : firstMs * multiplier ** (failures - 1);
}

/** A random delay around `delayMs` that never exceeds `maxMs`. */
export function withJitter(delayMs: number, maxMs: number, { below = 0, above = 0 }: Jitter): number {
  const middle = Math.min(delayMs, maxMs);
  // Narrowing the range, not clipping the result, keeps callers from bunching at the cap.
  const shortest = middle * (1 - below);
  const longest = Math.min(middle * (1 + above), maxMs);
  return shortest + Math.random() * (longest - shortest);
}
