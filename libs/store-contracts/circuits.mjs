import { expect, it } from '@jest/globals';

/** One contract for every store of circuit notices. `start` gives an empty one. */
export function circuitContract(start) {
  async function startBreaker() {
    const store = await start();
    return {
      store,
      announce: (key, change, id) => store.announce('payments', { key, change, id, remainingMs: 60_000 }),
      ids: async () => (await store.notices('payments')).map(({ id }) => id).toSorted(),
    };
  }

  it('keeps the last notice of each circuit, apart from other breakers', async () => {
    const { store, announce, ids } = await startBreaker();
    expect(await ids()).toEqual([]);
    await Promise.all([
      announce('eu', 'open', 'a'),
      announce('eu', 'reset', 'b'),
      announce('eu', 'open', 'c'),
    ]);
    const notices = await store.notices('payments');
    expect(notices).toEqual([{ key: 'eu', change: 'open', id: 'c', remainingMs: expect.any(Number) }]);
    expect(Math.round(notices[0].remainingMs / 60_000)).toBe(1);
    expect(await store.notices('stock')).toEqual([]);
  });

  it('lets no opening replace a forced circuit, and a reset of the main one clear all', async () => {
    const { announce, ids } = await startBreaker();
    await Promise.all([
      announce('eu', 'forced', 'a'),
      announce('eu', 'open', 'b'),
      announce('us', 'open', 'c'),
    ]);
    expect(await ids()).toEqual(['a', 'c']);
    await Promise.all([announce('', 'forced', 'd'), announce('us', 'open', 'e')]);
    expect(await ids()).toEqual(['d']);
    await Promise.all([announce('', 'reset', 'f'), announce('us', 'open', 'g')]);
    expect(await ids()).toEqual(['f', 'g']);
  });

  it('keeps 1,001 notices at most', async () => {
    const { announce, ids } = await startBreaker();
    await Promise.all(Array.from({ length: 1_010 }, (_, key) => announce(`key ${key}`, 'open', 'id')));
    expect(await ids()).toHaveLength(1_001);
  });
}
