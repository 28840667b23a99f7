import { runInThisContext } from 'node:vm';
import { afterEach, expect, it, jest } from '@jest/globals';
import { CallSiteFinder } from './call-site-finder.js';

afterEach(() => void jest.useRealTimers());

const findFromApp = runInThisContext('(finder) => finder.find()', { filename: '/app/orders.js' });
const placesIn = (finder, calls) => Array.from({ length: calls }, () => findFromApp(finder)).filter(Boolean);

it('reads the stack for the first 50 calls, and then twice a second however busy the app is', () => {
  jest.useFakeTimers();
  const finder = new CallSiteFinder();
  expect(placesIn(finder, 1_000)).toHaveLength(50);

  jest.advanceTimersByTime(1_000);
  expect(placesIn(finder, 1_000)).toHaveLength(2);
});

it('skips at most 32 calls after a busy spell', () => {
  jest.useFakeTimers();
  const finder = new CallSiteFinder();
  placesIn(finder, 10_000);

  jest.advanceTimersByTime(60_000);
  expect(placesIn(finder, 33)).not.toHaveLength(0);
});
