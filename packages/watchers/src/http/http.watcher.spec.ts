import { request } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import axios from 'axios';
import {
  AMPLE_MS,
  failureOf,
  quiet,
  refused,
  startServer,
  unseenWait,
} from '../../../../libs/test-kit/src/fixtures.js';
import {
  createPolicy,
  currentCall,
  detached,
  failureContext,
  UpstreamException,
} from 'nestjs-breakwater/core';

const clients = {
  async fetch(method, url) {
    const response = await fetch(url, { method, signal: currentCall().signal });
    if (!response.ok) throw UpstreamException.fromResponse(response, { method });
    await response.text();
  },
  axios: (method, url) => axios({ method, url, proxy: false, signal: currentCall().signal }),
  'node:http': (method, url) =>
    new Promise((resolve, reject) => {
      request(url, { method, signal: currentCall().signal }, (response) => {
        response.resume();
        if (response.statusCode < 400) resolve();
        else reject(Object.assign(new Error('Bad status'), { response, method }));
      })
        .on('error', reject)
        .end();
    }),
};

const policy = (others = {}) => createPolicy({ retry: { delay: 1 }, logger: quiet, ...others });

describe.each(Object.entries(clients))('a bare retry around %s', (_, send) => {
  it.each(['hang', 'reset'])(
    'charges once when a POST is committed and its answer is a %s',
    async (behaviour) => {
      const payments = (await startServer()).always(behaviour);
      const error = await failureOf(policy({ timeout: AMPLE_MS }).execute(() => send('POST', payments.url)));
      expect(payments.calls).toBe(1);
      expect(failureContext(error)).toMatchObject({ attempts: 1, delivery: 'unknown' });
    },
  );

  it('charges once when a POST succeeds and a GET in the same method fails', async () => {
    const [payments, receipts] = [await startServer(), (await startServer()).always(503)];
    await failureOf(
      policy().execute(async () => {
        await send('POST', payments.url);
        await send('GET', receipts.url);
      }),
    );
    expect([payments.calls, receipts.calls]).toEqual([1, 1]);
  });

  it('retries a POST whose connection is refused', async () => {
    const payments = await startServer();
    await payments.stop();
    await policy().execute(async ({ attempt }) => {
      if (attempt === 3) await detached(() => payments.listen());
      return send('POST', payments.url);
    });
    expect(payments.calls).toBe(1);
  });

  it('retries a POST that gets 429', async () => {
    const payments = (await startServer()).next({ status: 429, headers: { 'retry-after': '0' } });
    await policy().execute(() => send('POST', payments.url));
    expect(payments.calls).toBe(2);
  });

  it('retries a GET that gets 503', async () => {
    const stock = (await startServer()).next(503, 503);
    await policy().execute(() => send('GET', stock.url));
    expect(stock.calls).toBe(3);
  });

  it("does not take one call's POST for another's", async () => {
    const [payments, stock] = [await startServer(), (await startServer()).next({ status: 503, delayMs: 50 })];
    const shared = policy();
    await Promise.all([
      shared.execute(() => send('GET', stock.url)),
      shared.execute(() => send('POST', payments.url)),
    ]);
    expect([payments.calls, stock.calls]).toEqual([1, 2]);
  });
});

describe('a nested guarded call', () => {
  const runsOfOuter = async (nested) => {
    let runs = 0;
    const work = async () => {
      runs += 1;
      await nested();
      throw refused();
    };
    await failureOf(policy().execute(work));
    return runs;
  };

  it('is a write if it waited for something unseen, unless it is idempotent', async () => {
    expect(await runsOfOuter(() => createPolicy({}).execute(unseenWait))).toBe(1);
    expect(await runsOfOuter(() => createPolicy({ idempotent: true }).execute(unseenWait))).toBe(3);
  });

  it('is no write if it returned at once', async () => {
    expect(await runsOfOuter(() => createPolicy({}).execute(() => 'cached'))).toBe(3);
  });

  it('is no write if it was never sent', async () => {
    expect(await runsOfOuter(() => createPolicy({}).execute(() => Promise.reject(refused())))).toBe(3);
  });

  it('shows its POST to its callers even when it is idempotent itself', async () => {
    const payments = await startServer();
    expect(
      await runsOfOuter(() =>
        createPolicy({ idempotent: true }).execute(() => clients.fetch('POST', payments.url)),
      ),
    ).toBe(1);
  });
});
