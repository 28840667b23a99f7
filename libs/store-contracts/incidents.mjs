import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';

const DAY_MS = 86_400_000;

/** One contract for every store of incidents. `start` gives an empty one. */
export function incidentContract(start) {
  it('replaces a record, and gives only those that were saved lately', async () => {
    const incidents = await start();
    await incidents.save('a', 'first', true);
    await incidents.save('a', 'second', false);
    await incidents.save('b', 'minor', true);
    expect((await incidents.read(DAY_MS)).toSorted()).toEqual(['minor', 'second']);
    await sleep(30);
    expect(await incidents.read(10)).toEqual([]);
  });

  it('keeps 1,000 records, and drops the minor ones first', async () => {
    const incidents = await start();
    await incidents.save('outage', 'outage', false);
    for (let index = 0; index < 1_005; index++) await incidents.save(`stray ${index}`, 'stray', true);
    const kept = await incidents.read(DAY_MS);
    expect([kept.length, kept.includes('outage')]).toEqual([1_000, true]);
  });
}
