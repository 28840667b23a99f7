import { expect, it } from '@jest/globals';
import { failureOf } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { FeatureHost } from '../../../nest/src/feature/feature-host.js';
import { protectionFeature } from '../protection.feature.js';

const protectionOf = async (resilience) =>
  (await startContext({ resilience })).app.get(FeatureHost).find(protectionFeature);

it.each([undefined, false, 'false', ''])('is off for %j', async (protectClients) => {
  expect(await protectionOf({ protectClients })).toBeUndefined();
});

it.each([true, 'true', {}])('is on for %j', async (protectClients) => {
  expect((await protectionOf({ protectClients })).clients).toContain('fetch');
});

it('takes every setting as text, as the environment gives it', async () => {
  const protection = await protectionOf({
    protectClients: {
      databaseHold: '10s',
      httpHold: '0',
      frozenAfter: 'false',
      except: '*.stripe.com, db.internal:5432',
      resendStatuses: '502, 503',
    },
  });
  expect(protection.settings).toMatchObject({
    databaseHold: 10_000,
    httpHold: 0,
    frozenAfter: Infinity,
    resendStatuses: [502, 503],
  });
  const addresses = ['api.stripe.com:443', 'db.internal:5432', 'db.internal:6432', 'notstripe.com:443'];
  expect(addresses.map((each) => protection.isExcepted(each))).toEqual([true, true, false, false]);
});

it.each([
  [{ protectClients: 'yes' }, 'protectClients is "yes"; use true, false or an object of options'],
  [{ protectClients: { databaseHold: '3 secnds' } }, 'protectClients.databaseHold is "3 secnds"; use milli'],
  [{ protectClients: { frozenAfter: 0 } }, 'protectClients.frozenAfter is 0; use milliseconds'],
  [{ protectClients: { except: ['a*b'] } }, 'protectClients.except is'],
  [{ protectClients: { except: ['db', '10.0.0.0/8'] } }, 'and no range of addresses'],
  [{ protectClients: { resendStatuses: [200] } }, 'use statuses from 400 to 599'],
  [{ protectClients: { httpHolds: 1 } }, 'protectClients.httpHolds is not an option; use httpHold'],
  [{ protectClients: true, watch: false }, 'protectClients needs the watchers'],
])('refuses %j', async (resilience, message) => {
  const error = await failureOf(protectionOf(resilience));
  expect([error.name, error.message]).toEqual(['ConfigurationError', expect.stringContaining(message)]);
});
