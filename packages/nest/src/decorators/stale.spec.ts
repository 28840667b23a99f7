import { beforeEach, expect, it, jest } from '@jest/globals';
import { firstValueFrom, Observable, of, throwError } from 'rxjs';
import {
  advance,
  failureOf,
  gate,
  outage,
  useFakeClock,
  watch,
} from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { BusinessException, Fallback } from '../../../module/src/index.js';

const fail = () => Promise.reject(outage());

class Catalogue {
  tenant = 'a';

  @Fallback({ stale: { key: (id) => id, maxEntries: 3 } }) async find(_id, work) {
    return work();
  }

  @Fallback({ stale: { key: (id) => id, freshFor: '5m', maxAge: '1h' } }) async cached(_id, work) {
    return work();
  }

  @Fallback({
    stale: {
      key() {
        return this.tenant;
      },
    },
  })
  @Fallback((_error, _work, popular) => popular())
  @Fallback({ value: 'constant' })
  async layered(work, _popular) {
    return work();
  }

  @Fallback({ stale: { key: () => 'all' } }) stream(source): Observable<unknown> {
    return source;
  }
}

let catalogue;
beforeEach(async () => {
  catalogue = (await startContext({ providers: [Catalogue] })).app.get(Catalogue);
});
useFakeClock();

const outcomeOf = (promise) => promise.catch(({ code }) => code);

it('is fresh for 5 minutes, and usable in an outage for an hour', async () => {
  const work = jest.fn(fail).mockResolvedValueOnce('good');
  const seen = [];
  for (const wait of [0, 299_999, 1, 3_299_999, 1]) {
    await advance(wait);
    seen.push([await outcomeOf(catalogue.cached('a', work)), work.mock.calls.length]);
  }
  expect(seen).toEqual([
    ['good', 1],
    ['good', 1],
    ['good', 2],
    ['good', 3],
    ['DOWN', 4],
  ]);
});

it("never gives one key another's result, and skips the cache for an empty key", async () => {
  for (const id of ['a', '', undefined]) await catalogue.find(id, () => `for ${id}`);
  expect(
    await Promise.all(['a', 'b', '', undefined].map((id) => outcomeOf(catalogue.find(id, fail)))),
  ).toEqual(['for a', 'DOWN', 'DOWN', 'DOWN']);
});

it('keeps at most maxEntries', async () => {
  for (const id of [1, 2, 3, 4]) await catalogue.find(id, () => id);
  expect(await Promise.all([1, 2, 3, 4].map((id) => outcomeOf(catalogue.find(id, fail))))).toEqual([
    'DOWN',
    2,
    3,
    4,
  ]);
});

it('evicts on a business failure, which an older call cannot undo', async () => {
  const slow = gate();
  await catalogue.find('a', () => 'good');
  watch(catalogue.find('a', () => slow.promise));
  await advance(1);
  await failureOf(catalogue.find('a', () => Promise.reject(new BusinessException('GONE', 'gone'))));
  slow.open('outdated');
  await advance();
  expect(await outcomeOf(catalogue.find('a', fail))).toBe('DOWN');
});

it("keeps the class, and keeps a caller's changes out", async () => {
  class Price {
    #cents = 5;
    get cents() {
      return this.#cents;
    }
  }
  class Product {
    tags = new Set(['new']);
    at = new Date(0);
    price = new Price();
    self = this;
  }
  (await catalogue.find('a', () => new Product())).tags.add('mine');
  (await catalogue.find('a', fail)).at.setTime(9);
  const product = await catalogue.find('a', fail);
  expect(product).toStrictEqual(new Product());
  expect([product.price.cents, product.self]).toEqual([5, product]);
});

it('falls from stale to popular items to a constant, and stores neither', async () => {
  expect(await catalogue.layered(fail, () => 'popular')).toBe('popular');
  expect(await catalogue.layered(fail, fail)).toBe('constant');
  await catalogue.layered(() => 'real');
  expect(await catalogue.layered(fail, () => 'popular')).toBe('real');
  catalogue.tenant = 'b';
  expect(await catalogue.layered(fail, () => 'popular')).toBe('popular');
});

it("does not store a result that a nested call's fallback made", async () => {
  await catalogue.find('a', () => 'good');
  expect(await catalogue.find('a', () => catalogue.layered(fail, fail))).toBe('constant');
  expect(await catalogue.find('a', fail)).toBe('good');
});

it('remembers an Observable that gives one value, and not the start of a longer one', async () => {
  await firstValueFrom(catalogue.stream(of('one')));
  await firstValueFrom(catalogue.stream(of('first', 'second')));
  expect(await firstValueFrom(catalogue.stream(throwError(outage)))).toBe('one');
});
