import { expect, it } from '@jest/globals';
import { playTour } from './play-tour.js';

it('shows what each title says', async () => {
  const lines = [];
  await playTour((line) => lines.push(line));
  const [, ...stops] = lines.join('\n').split(/^\d+\. .*$/m);
  expect(stops).toEqual(
    [
      /→ 200 \{"available":12.*inventory saw 3 calls/s,
      /→ 402 .*CARD_DECLINED.*payments saw 1 call\n/s,
      /→ 504 .*"TIMEOUT".*payments saw 1 call\n/s,
      /is now open(.*→ 200 \["bestselling mug"\]){4}.*recommendations saw 5 calls/s,
      /is now half-open.*is now closed.*teapot.*recommendations saw 3 calls/s,
      /kettle\S+ → 200 \["teapot".*toaster\S+ → 200 \["bestselling mug"\]/s,
      /(→ 201 .*){3}→ 429 .*RATE_LIMITED.*payments saw 3 calls/s,
      /background 20\/20.*10 checkouts → 10 × 201/s,
      /checkout → 201 .*quotes → \d+ × 200, \d+ × 503/s,
      /log: TypeError: .* \[(.{36})\].*→ 500 .*"Internal server error","request_id":"\1"/s,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});
