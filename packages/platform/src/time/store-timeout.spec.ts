import { setTimeout as sleep } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { afterTest, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { StoreTimeout } from './store-timeout.js';

const toError = (problem) => new Error(problem);

it('gives up when its time has passed, and leaves no timer', async () => {
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());
  const asked = watch(new StoreTimeout(2_000).run(() => new Promise(() => undefined), toError));
  await jest.advanceTimersByTimeAsync(1_999);
  expect(asked.state).toBe('pending');
  await jest.advanceTimersByTimeAsync(1);
  expect([asked.error.message, jest.getTimerCount()]).toEqual(['did not answer within 2000 ms', 0]);
});

it('does not blame the server for a stall of its own', async () => {
  const inTwoRoundTrips = () => sleep(1).then(() => sleep(1, 'answer'));
  const asked = new StoreTimeout(100).run(inTwoRoundTrips, toError);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  expect(await asked).toBe('answer');
});

it('sends nothing while 100 commands are overdue, and sends again once one has ended', async () => {
  const timeout = new StoreTimeout(5);
  const replies: ((value: unknown) => void)[] = [];
  const command = () => new Promise((resolve) => replies.push(resolve));
  await Promise.allSettled(Array.from({ length: 100 }, () => timeout.run(command, toError)));
  await expect(timeout.run(command, toError)).rejects.toThrow('is not answering');
  expect(replies).toHaveLength(100);
  replies[0]!('late');
  await sleep(1);
  expect(await timeout.run(async () => 'answer', toError)).toBe('answer');
});

it('treats a command that throws at once as failed, and leaves no timer', async () => {
  jest.useFakeTimers();
  afterTest(() => jest.useRealTimers());
  const command = () => JSON.parse('{');
  await expect(new StoreTimeout(100).run(command, toError)).rejects.toThrow('failed');
  expect(jest.getTimerCount()).toBe(0);
});
