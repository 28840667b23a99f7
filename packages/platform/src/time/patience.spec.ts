import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { afterTest, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { Patience } from './patience.js';

const errorFor = (problem) => new Error(problem);

it('gives up when its time has passed, and leaves no timer', async () => {
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());
  const asked = watch(new Patience(2_000).ask(() => new Promise(() => undefined), errorFor));
  await jest.advanceTimersByTimeAsync(1_999);
  expect(asked.state).toBe('pending');
  await jest.advanceTimersByTimeAsync(1);
  expect([asked.error.message, jest.getTimerCount()]).toEqual(['did not answer within 2000 ms', 0]);
});

it('does not blame the server for a stall of its own', async () => {
  const inTwoRoundTrips = () => sleep(1).then(() => sleep(1, 'answer'));
  const asked = new Patience(100).ask(inTwoRoundTrips, errorFor);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  expect(await asked).toBe('answer');
});
