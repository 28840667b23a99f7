import { expect, it } from '@jest/globals';
import { of } from 'rxjs';
import { failureOf, outage } from '../../../../libs/test-kit/src/fixtures.js';
import { startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { BusinessException, failureContext, Fallback } from '../../../module/src/index.js';

class Client {
  region = 'eu';

  @Fallback('substitute') async byMethod(_sku) {
    throw outage();
  }

  @Fallback(function (error, sku) {
    return this.substitute(error, sku);
  })
  async byFunction(_sku) {
    throw outage();
  }

  @Fallback(() => of('streamed')) async byObservable() {
    throw outage();
  }

  @Fallback((_, failure) => Promise.reject(failure))
  @Fallback({ value: 'second' })
  @Fallback({ value: 'third' })
  async stacked(_failureOfFirst) {
    throw outage();
  }

  @Fallback({ value: 'system' })
  @Fallback('substitute', { when: [BusinessException] })
  async picky(error) {
    throw error;
  }

  substitute(error, sku) {
    return [this.region, error.code, sku, failureContext(error).operation];
  }
}

const client = async () => (await startContext({ providers: [Client] })).app.get(Client);

it.each(['byMethod', 'byFunction'])('%s gets the error, the arguments and this', async (method) => {
  expect(await (await client())[method]('kettle')).toEqual(['eu', 'DOWN', 'kettle', `Client.${method}`]);
});

it("gives a promise's caller the value of a fallback's Observable", async () => {
  expect(await (await client()).byObservable()).toBe('streamed');
});

it('tries stacked fallbacks from the top', async () => {
  expect(await (await client()).stacked(outage())).toBe('second');
});

it("does not hide one fallback's bug behind the next", async () => {
  const bug = new TypeError('x');
  expect(await failureOf((await client()).stacked(bug))).toBe(bug);
});

it('passes over a fallback whose condition is not met', async () => {
  expect(await (await client()).picky(new BusinessException('NO', 'no'))).toContain('NO');
});
