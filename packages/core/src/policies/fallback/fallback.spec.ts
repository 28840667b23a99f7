import { expect, it, jest } from '@jest/globals';
import {
  advance,
  failureOf,
  outage,
  quiet,
  useFakeClock,
} from '../../../../../libs/test-kit/src/fixtures.js';
import { BusinessException, createPolicy, failureContext, TimeoutException } from 'nestjs-breakwater/core';

useFakeClock();

const withFallback = (fallback, others = {}) => createPolicy({ fallback, logger: quiet, ...others });
const failWith = (error) => () => Promise.reject(error);

it.each([[outage()], [new Error('unknown')], [null]])('answers the system failure %p', async (error) => {
  await expect(withFallback((seen) => [seen]).execute(failWith(error))).resolves.toEqual([error]);
});

it.each([[new BusinessException('NO', 'no')], [new TypeError('bug')], [AbortSignal.abort().reason]])(
  'never hides %p',
  async (error) => {
    expect(await failureOf(withFallback({ value: 1 }).execute(failWith(error)))).toBe(error);
  },
);

it.each([
  [[TimeoutException], new TimeoutException(), 'answered'],
  [[TimeoutException], outage(), 'failed'],
  [(_, { kind }) => kind === 'business', new BusinessException('NO', 'no'), 'answered'],
  [() => undefined, outage(), 'answered'],
])('obeys when (%#)', async (when, error, expected) => {
  const outcome = withFallback({ value: 'answered', when }).execute(failWith(error));
  expect(await outcome.catch(() => 'failed')).toBe(expected);
});

it.each([undefined, null, 0, false])('can answer with the value %p', async (value) => {
  await expect(withFallback({ value }).execute(failWith(outage()))).resolves.toBe(value);
});

it("keeps one caller's changes to the value from the next", async () => {
  class Money {
    #cents = 5;
    cents = () => this.#cents;
  }
  const policy = withFallback({ value: { items: [], price: new Money() } });
  (await policy.execute(failWith(outage()))).items.push('mine');
  const next = await policy.execute(failWith(outage()));
  expect([next.items, next.price.cents()]).toEqual([[], 5]);
});

it("passes on the fallback's own error, with the first failure in its context", async () => {
  const [first, second] = [outage(), new Error('no cache')];
  expect(await failureOf(withFallback(failWith(second)).execute(failWith(first)))).toBe(second);
  expect(failureContext(second).originalError).toBe(first);
});

it("names the code of the error's cause in its warning, and no message", async () => {
  const logger = { warn: jest.fn() };
  const cause = Object.assign(new Error('secret'), { code: 'ECONNREFUSED', syscall: 'connect' });
  await withFallback({ value: 1 }, { logger }).execute(failWith(new TypeError('fetch failed', { cause })));
  expect(logger.warn.mock.calls).toEqual([
    [expect.stringMatching(/ failed with TypeError \(ECONNREFUSED\); its fallback answered\.$/)],
  ]);
});

it('emits an event for every use, and warns once a minute', async () => {
  const [logger, types] = [{ warn: jest.fn() }, []];
  const policy = withFallback({ value: 1 }, { logger });
  policy.onEvent(({ type }) => types.push(type));
  for (const wait of [0, 0, 0, 60_000]) await advance(wait).then(() => policy.execute(failWith(outage())));
  expect(types.join(' ')).toBe('attempt failure fallback '.repeat(4).trim());
  expect(logger.warn.mock.calls).toEqual([
    [expect.stringContaining('its fallback answered')],
    [expect.stringContaining('2 more times')],
  ]);
});
