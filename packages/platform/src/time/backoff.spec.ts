import { exponentialDelay, withJitter } from './backoff.js';

it('grows from the first delay, and keeps a delay of zero at zero', () => {
  expect([1, 2, 3].map((failures) => exponentialDelay(100, failures))).toEqual([100, 200, 400]);
  expect(exponentialDelay(100, 3, 3)).toBe(900);
  expect(exponentialDelay(0, 5_000)).toBe(0);
});

it.each([
  ['on both sides', 1_000, { below: 0.5, above: 0.5 }, 500, 1_500],
  ['only above', 1_000, { above: 0.1 }, 1_000, 1_100],
  ['up to the cap', 1_500, { above: 1 }, 1_500, 2_000],
  ['below the cap after an overflow', Infinity, { below: 0.2, above: 0.2 }, 1_600, 2_000],
])('spreads delays evenly %s', (_title, delayMs, jitter, shortest, longest) => {
  const delays = Array.from({ length: 2_000 }, () => withJitter(delayMs, 2_000, jitter));
  expect(Math.min(...delays)).toBeGreaterThanOrEqual(shortest);
  expect(Math.max(...delays)).toBeLessThanOrEqual(longest);
  const inLowerHalf = delays.filter((ms) => ms < (shortest + longest) / 2).length;
  expect(Math.abs(inLowerHalf - 1_000)).toBeLessThan(200);
});
