// These pin the parts of opossum that we rely on and that it does not document.
import { expect, it, jest } from '@jest/globals';
import { advance, useFakeClock } from '../../../../../libs/test-kit/src/fixtures.js';
import { OpossumSwitch } from './opossum-switch.js';

useFakeClock();

const create = () => new OpossumSwitch('payments', 1_000, () => undefined);
const count = (subject, event) => subject.count(event, undefined, 5, performance.now());

it("feeds opossum's statistics and events, and lets them expire with no timer", async () => {
  const subject = create();
  const onSuccess = jest.fn();
  subject.opossum.on('success', onSuccess);
  for (const event of ['success', 'success', 'failure', 'reject']) count(subject, event);
  expect(subject.opossum.stats).toMatchObject({ fires: 4, successes: 2, failures: 1, rejects: 1 });
  expect(onSuccess).toHaveBeenCalledWith(undefined, 5);
  expect(jest.getTimerCount()).toBe(0);
  await advance(10_000);
  expect(subject.opossum.stats.fires).toBe(0);
});

it('is never opened or closed by what it counts', async () => {
  const subject = create();
  for (let failures = 0; failures < 100; failures++) count(subject, 'failure');
  expect(subject.opossum.closed).toBe(true);
  subject.open();
  await advance(1_000);
  count(subject, 'success');
  expect([subject.state, subject.opossum.halfOpen, subject.opossum.stats.successes]).toEqual([
    'half-open',
    true,
    1,
  ]);
});

it('holds past the reset timer, and times out as usual once released', async () => {
  const subject = create();
  subject.open();
  subject.hold();
  await advance(60_000);
  expect([subject.state, subject.opossum.opened]).toEqual(['open', true]);
  subject.close();
  subject.open();
  await advance(1_000);
  expect(subject.state).toBe('half-open');
});

it('leaves no timer after a shutdown', () => {
  const subject = create();
  subject.open();
  subject.shutdown();
  expect(jest.getTimerCount()).toBe(0);
});
