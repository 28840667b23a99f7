// One contract for the in-process limits and every store's. A store keeps its own clock, so time here is real.
import { describe, expect, it } from '@jest/globals';
import { rateOf } from '../../packages/core/src/policies/rate-limit/rate-limit.options.js';
import { sleep } from '../test-kit/src/fixtures.js';

const HOUR = 3_600_000;
const aboutHours = (ms) => Math.round((ms / HOUR) * 100) / 100;

export function limitContract(limitFor) {
  describe.each(['sliding-window', 'token-bucket'])('a %s', (algorithm) => {
    const create = (options) => limitFor(rateOf({ algorithm, per: HOUR, ...options }, 'test'));

    it('admits exactly its limit of many at once, per key', async () => {
      const take = create({ limit: 10 });
      const rulings = await Promise.all(
        Array.from({ length: 60 }, (_, index) => take(`key {${index % 2}}`, 0)),
      );
      const remaining = rulings.filter(({ granted }) => granted).map((decision) => decision.remaining);
      expect(remaining.toSorted()).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((left) => [left, left]));
    });

    it('says when to come back, and does not count refusals', async () => {
      const take = create({ limit: 1 });
      expect(aboutHours((await take('a', 0)).resetMs)).toBe(1);
      for (let count = 0; count < 3; count++) {
        const { granted, waitMs, remaining } = await take('a', 0);
        expect([granted, aboutHours(waitMs), remaining]).toEqual([false, 1, 0]);
      }
    });

    it('leaves room for the calls that wait ahead, and says when they will be through', async () => {
      const [take, seen] = [create({ limit: 1 }), []];
      for (const ahead of [0, 0, 1, 2]) seen.push(await take('a', ahead));
      expect(seen.map(({ granted, waitMs }) => [granted, aboutHours(waitMs)])).toEqual([
        [true, 0],
        [false, 1],
        [false, 2],
        [false, 3],
      ]);
    });

    it('counts each call at its cost, and takes that back', async () => {
      const take = create({ limit: 1_000 });
      const [first, second, third] = [
        await take('a', 0, 600),
        await take('a', 0, 500),
        await take('a', 0, 400),
      ];
      expect([first.remaining, second.granted, third.remaining]).toEqual([400, false, 0]);
      await first.giveBack();
      expect([(await take('a', 0, 601)).granted, (await take('a', 0, 600)).granted]).toEqual([false, true]);
    });

    it('frees a cost once its time has passed', async () => {
      const take = create({ limit: 100, per: 300 });
      await take('a', 0, 90);
      await sleep((await take('a', 0, 100)).waitMs + 5);
      expect((await take('a', 0, 50)).granted).toBe(true);
    });

    it('takes a place back', async () => {
      const take = create({ limit: 1 });
      await (await take('a', 0)).giveBack();
      expect([(await take('a', 0)).granted, (await take('a', 0)).granted]).toEqual([true, false]);
    });

    it('admits again once the wait that it named has passed', async () => {
      const take = create({ limit: 2, per: 200 });
      let decision;
      do decision = await take('a', 0);
      while (decision.granted);
      await sleep(decision.waitMs + 5);
      expect((await take('a', 0)).granted).toBe(true);
    });
  });

  it('a bucket holds its burst, and refills one at a time', async () => {
    const [take, seen] = [
      limitFor(rateOf({ algorithm: 'token-bucket', limit: 10, burst: 2, per: HOUR }, 'test')),
      [],
    ];
    for (let count = 0; count < 3; count++) seen.push(await take('a', 0));
    expect(seen.map(({ granted, waitMs }) => [granted, aboutHours(waitMs)])).toEqual([
      [true, 0],
      [true, 0],
      [false, 0.1],
    ]);
  });
}

let limits = 0;

/** Makes a new limit in the store for each rate. */
export const limitsIn = (store) => (rate) => {
  const id = `limit ${++limits}`;
  return (key, ahead, cost = 1) => store().take({ id, rate, key, cost, ahead });
};
