import { jest } from '@jest/globals';
import { RenewingLease } from './renewing-lease.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function leaseWith(reply: () => Promise<boolean>) {
  const [renew, onLost] = [jest.fn(reply), jest.fn()];
  return { renew, onLost, lease: new RenewingLease({ durationMs: 1_000, renew, onLost }) };
}

it('stays held while the store renews it, and leaves no timer once released', async () => {
  const { lease, renew, onLost } = leaseWith(async () => true);
  await jest.advanceTimersByTimeAsync(5_000);
  lease.release();
  expect([renew.mock.calls.length, onLost.mock.calls.length, jest.getTimerCount()]).toEqual([20, 0, 0]);
});

it('is lost for good when the store refuses', async () => {
  const { renew, onLost } = leaseWith(async () => false);
  await jest.advanceTimersByTimeAsync(5_000);
  expect([renew.mock.calls.length, onLost.mock.calls.length, jest.getTimerCount()]).toEqual([1, 1, 0]);
});

it('sends one renewal at a time to a silent store, and expires by the clock', async () => {
  const { lease, renew, onLost } = leaseWith(() => new Promise(() => undefined));
  await jest.advanceTimersByTimeAsync(1_000);
  expect(onLost).not.toHaveBeenCalled();
  await jest.advanceTimersByTimeAsync(1);
  lease.checkExpiry();
  expect([renew.mock.calls.length, onLost.mock.calls.length]).toEqual([1, 1]);
});

it('takes the lease up again after an outage, unless its holder released it', async () => {
  let isDown = true;
  const reply = async () => (isDown ? Promise.reject(new Error('down')) : true);
  const [kept, released] = [leaseWith(reply), leaseWith(reply)];
  released.onLost.mockImplementation(() => released.lease.release());
  await jest.advanceTimersByTimeAsync(2_000);
  isDown = false;
  await jest.advanceTimersByTimeAsync(250);
  kept.onLost.mockClear();
  await jest.advanceTimersByTimeAsync(2_000);
  expect(kept.onLost).not.toHaveBeenCalled();
  expect(released.renew).toHaveBeenCalledTimes(4);
});
