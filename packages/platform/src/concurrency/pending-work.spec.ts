import { setTimeout as sleep } from 'node:timers/promises';
import { PendingWork } from './pending-work.js';

it('drains past a failure, and waits for work that is added meanwhile', async () => {
  const pending = new PendingWork();
  const ended: string[] = [];
  void pending.add(Promise.reject(new Error('failed')));
  void pending.add(sleep(5).then(() => void pending.add(sleep(20).then(() => ended.push('late')))));
  await pending.drain(60_000);
  expect([ended, pending.size]).toEqual([['late'], 0]);
});

it('stops waiting when the time is up, and leaves the work pending', async () => {
  const pending = new PendingWork();
  void pending.add(new Promise(() => undefined));
  await pending.drain(5);
  expect(pending.size).toBe(1);
});
