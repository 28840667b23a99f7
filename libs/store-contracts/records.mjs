// One contract for every store of idempotency records, on the real clock since a server has its own.
import { beforeAll, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { sleep, until } from '../test-kit/src/fixtures.js';

let count = 0;
export const newClaim = (changes) => ({
  user: `u${++count}`,
  key: `k${count}`,
  caller: 'ann',
  content: 'c',
  fingerprint: 'f',
  holder: 'first',
  leaseMs: 60_000,
  keepMs: 60_000,
  maxPerUser: 100,
  mayTakeOver: false,
  ...changes,
});

export function recordContract(start) {
  let store;
  beforeAll(async () => void (store = await start()));
  const stateAfter = async (claim, changes) =>
    (await store.claim({ ...claim, holder: 'second', ...changes })).state;

  it('gives a key to one of many that race for it', async () => {
    const claim = newClaim();
    const states = await Promise.all(
      Array.from({ length: 50 }, (_, holder) => stateAfter(claim, { holder: String(holder) })),
    );
    expect(states.filter((state) => state !== 'running')).toEqual(['claimed']);
  });

  it('says once that a lease has run out, and still hears its holder', async () => {
    const [answered, renewed, freed] = [1, 2, 3].map(() => newClaim({ leaseMs: 1 }));
    for (const claim of [answered, renewed, freed]) {
      await store.claim(claim);
      await sleep(10);
      expect([await stateAfter(claim), await stateAfter(claim)]).toEqual(['abandoned', 'unknown']);
      expect(await store.end({ ...claim, holder: 'second' }, 'wrong')).toBe(false);
      expect(await store.find(claim)).toEqual({ state: 'unknown' });
    }
    expect([
      await store.end(answered, 'late'),
      await store.renew({ ...renewed, leaseMs: 60_000 }),
      await store.end(freed, undefined),
    ]).toEqual([true, true, true]);
    expect([await stateAfter(answered), await stateAfter(renewed), await stateAfter(freed)]).toEqual([
      'done',
      'running',
      'claimed',
    ]);
  });

  it('gives another caller nothing, in any state and for any content', async () => {
    const [running, done, lapsed] = [newClaim(), newClaim(), newClaim({ leaseMs: 1 })];
    for (const claim of [running, done, lapsed]) await store.claim(claim);
    await store.end(done, 'answer');
    await sleep(10);
    for (const claim of [running, done, lapsed])
      for (const content of ['c', 'other'])
        expect(await stateAfter(claim, { caller: 'bob', content, mayTakeOver: true })).toBe('other-caller');
  });

  it('lets another take over where that is allowed, and then hears only that one', async () => {
    const claim = newClaim({ leaseMs: 1 });
    await store.claim(claim);
    await sleep(10);
    expect(await stateAfter(claim, { mayTakeOver: true, leaseMs: 60_000 })).toBe('claimed');
    expect([await store.end(claim, 'old'), await store.end({ ...claim, holder: 'second' }, 'new')]).toEqual([
      false,
      true,
    ]);
    expect(await store.find(claim)).toEqual({ state: 'done', answer: 'new' });
  });

  it('keeps a renewed lease, and an answer that came late but before anyone asked', async () => {
    const [renewed, late] = [newClaim({ leaseMs: 1 }), newClaim({ leaseMs: 1 })];
    for (const claim of [renewed, late]) await store.claim(claim);
    await sleep(10);
    await store.renew({ ...renewed, leaseMs: 60_000 });
    await store.end(late, 'answer');
    expect([await stateAfter(renewed), await stateAfter(late)]).toEqual(['running', 'done']);
  });

  it("bounds one user's records, and has room again when one expires or is removed", async () => {
    const claim = newClaim({ maxPerUser: 2 });
    const [brief, second, third] = [
      { ...claim, keepMs: 20 },
      { ...claim, key: 'b' },
      { ...claim, key: 'c' },
    ];
    for (const each of [brief, second]) await store.claim(each);
    expect([await stateAfter(third), await stateAfter(newClaim({ maxPerUser: 2 }))]).toEqual([
      'full',
      'claimed',
    ]);
    await store.end(brief, 'answer');
    // Redis expires a key on a whole millisecond, so the record and its place in the bound can go a moment apart.
    await until(async () => (await store.find(brief)) === undefined);
    await until(async () => (await stateAfter(third)) === 'claimed');
    expect([await stateAfter(brief), await store.remove(second), await stateAfter(brief)]).toEqual([
      'full',
      true,
      'claimed',
    ]);
  });

  it('follows a model through random steps', async () => {
    const step = fc.tuple(
      fc.constantFrom('claim', 'renew', 'save', 'free', 'remove'),
      fc.constantFrom('a', 'b'),
      fc.constantFrom('f', 'f', 'g'),
    );
    const run = async (steps) => {
      const base = newClaim();
      let record;
      for (const [action, holder, content] of steps) {
        const [claim, holds] = [{ ...base, holder, content }, record?.holder === holder && !record.answer];
        if (action === 'claim') {
          const known =
            record?.content !== content ? 'reused' : record.answer ? 'done' : holds ? 'claimed' : 'running';
          expect((await store.claim(claim)).state).toBe(record ? known : 'claimed');
          record ??= { holder, content };
        } else if (action === 'renew') expect(await store.renew(claim)).toBe(holds);
        else if (action === 'save') {
          expect(await store.end(claim, holder)).toBe(record?.holder === holder);
          if (holds) record.answer = holder;
        } else {
          const isGone = await (action === 'free' ? store.end(claim, undefined) : store.remove(claim));
          expect(isGone).toBe(action === 'free' ? holds : record !== undefined);
          if (isGone) record = undefined;
        }
        expect(await store.find(base)).toEqual(
          record && (record.answer ? { state: 'done', answer: record.answer } : { state: 'running' }),
        );
      }
    };
    await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 12 }), run), { seed: 3, numRuns: 150 });
  });
}
