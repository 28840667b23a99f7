import { describe, expect, it } from '@jest/globals';
import { PoolWaiters } from './pool-waiters.js';

const REFUSAL = new Error('refused');
const ignore = () => undefined;

function setUp() {
  const [waiters, refused, holds] = [new PoolWaiters(), [], []];
  const call = { wait: () => ignore, hold: (_, next) => (holds.push(next), ignore) };
  const join = (name) => waiters.add(call, { cut: ignore, refuse: (error) => refused.push([name, error]) });
  const refuseDial = () => waiters.hold(REFUSAL, { retry: ignore, fail: ignore });
  return { waiters, refused, holds, join, refuseDial };
}

// pg's pool never answers those who are in its line when it ends.
describe('when a pool ends', () => {
  it('refuses all who wait in an outage, though no hold is running at that moment', () => {
    const { waiters, refused, holds, join, refuseDial } = setUp();
    join('held');
    refuseDial();
    holds[0].retry();
    join('late');

    waiters.close();

    expect(refused).toEqual([
      ['held', REFUSAL],
      ['late', REFUSAL],
    ]);
  });

  it('refuses after the outage only those who were held', () => {
    const { waiters, refused, join, refuseDial } = setUp();
    join('held');
    refuseDial();
    waiters.noteConnected();
    join('late');

    waiters.close();

    expect(refused).toEqual([['held', REFUSAL]]);
  });
});
