import { expect, it } from '@jest/globals';
import { runProcess } from '../../../../libs/test-kit/src/processes.js';

it("a report to Sentry arrives and withholds no retry, and the method's own POST still does", async () => {
  expect(await runProcess('sentry-report')).toEqual({
    alone: { runs: 3, reports: 3 },
    flushed: { runs: 3, reports: 3 },
    posted: { runs: 1, reports: 1 },
    orders: 1,
  });
});
