import { expect, it } from '@jest/globals';
import { protectionsOf, systemsOf } from './tables.js';

const database = {
  kind: 'postgres',
  address: 'db:5432',
  calls: 1,
  errors: 0,
  guardedBy: [],
  unguardedCalls: 1,
  unguardedAt: [],
};
const protectedProcess = {
  recording: {
    systems: [{ ...database, protection: { held: 2, resent: 1, dropped: 0, reclaimed: 0, cut: 0 } }],
    protections: [{ address: 'db:5432', action: 'held', times: 2 }],
  },
};
/** As version 0.3.0 reports itself. */
const earlierProcess = { recording: { systems: [database] } };

it('adds up what protectClients did, and calls a server protected only if it is so in every process', () => {
  const fleet = [protectedProcess, protectedProcess];
  expect(systemsOf(fleet)).toMatchObject([{ isProtected: true, protection: { held: 4, resent: 2, cut: 0 } }]);
  expect(systemsOf([...fleet, earlierProcess])).toMatchObject([
    { isProtected: false, protection: { held: 4 } },
  ]);
  expect(protectionsOf([...fleet, earlierProcess])).toEqual([
    { address: 'db:5432', action: 'held', times: 4 },
  ]);
});
