import { expect, it } from '@jest/globals';
import { mostCautious } from './settings.js';

it('has defaults for an app that sets nothing', () => {
  expect(mostCautious([{}])).toEqual({
    databaseHoldMs: 3_000,
    httpHoldMs: 1_000,
    frozenAfterMs: 5_000,
    except: [],
    resendStatuses: [],
  });
});

it('takes the value that does least of each setting of several apps', () => {
  const [cache, bank] = [{ host: 'cache' }, { host: 'bank' }];
  const apps = [
    { databaseHold: 500, httpHold: 2_000, frozenAfter: 1_000, except: [cache], resendStatuses: [502, 503] },
    { databaseHold: 9_000, httpHold: 100, frozenAfter: 8_000, except: [bank], resendStatuses: [503, 504] },
  ];
  expect(mostCautious(apps)).toEqual({
    databaseHoldMs: 500,
    httpHoldMs: 100,
    frozenAfterMs: 8_000,
    except: [cache, bank],
    resendStatuses: [503],
  });
  expect([mostCautious([...apps, {}]).resendStatuses, mostCautious([]).resendStatuses]).toEqual([[], []]);
});
