import { expect, it } from '@jest/globals';
import { afterTest } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { playTour } from './play-tour.js';

async function expectTour(urls = {}) {
  for (const name of ['REDIS_URL', 'DATABASE_URL']) {
    const before = process.env[name] ?? '';
    afterTest(() => (process.env[name] = before));
    process.env[name] = urls[name] ?? '';
  }

  const lines = [];
  await playTour((line) => lines.push(line));
  const [, ...stops] = lines.join('\n').split(/^\d+\. .*$/m);
  expect(stops).toEqual(
    [
      /→ 200 \{"available":12.*inventory saw 3 calls/s,
      /→ 402 .*CARD_DECLINED.*payments saw 1 call\n.*PUT, then DELETE\n/s,
      /→ 504 .*"TIMEOUT".*payments saw 1 call\n.*inventory saw PUT\n/s,
      /is now open(.*→ 200 \["bestselling mug"\]){4}.*recommendations saw 5 calls/s,
      /is now half-open.*is now closed.*teapot.*recommendations saw 3 calls/s,
      /kettle\S+ → 200 \["teapot".*toaster\S+ → 200 \["bestselling mug"\]/s,
      /(→ 201 .*){3}→ 429 .*RATE_LIMITED.*payments saw 3 calls/s,
      /background 20\/20.*10 checkouts → 10 got 201/s,
      /→ 201 .*"receiptSent":false.*mail saw 1 call/s,
      /→ 202 \{"status":"queued".*→ 200 \{"status":"paid".*payments saw 1 call/s,
      /log: TypeError: .* \[(.{36})\].*→ 500 .*"Internal server error","request_id":"\1"/s,
      /checkout → 201 .*quotes → \d+ got 200, \d+ got 503/s,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
}

it('shows what each title says, with its queue in memory', () => expectTour());

describeWithRedis('with Redis', () => {
  it('shows the same', async () => expectTour({ REDIS_URL: (await startRedis()).url }));
});

describeWithPostgres('with only PostgreSQL', () => {
  it('shows the same', async () => {
    const postgres = await startPostgres();
    afterTest(() => postgres.stop());
    await expectTour({ DATABASE_URL: `postgres://test@127.0.0.1:${postgres.port}/postgres` });
  });
});
