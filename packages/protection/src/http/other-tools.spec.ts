import { expect, it } from '@jest/globals';
import { runProcess } from '../../../../libs/test-kit/src/processes.js';

const HEALED = { statuses: [200, 200, 200, 200], posts: 2, gets: 4 };

it('holds and resends beside OpenTelemetry, which gets one span for each request that is sent', async () => {
  expect(await runProcess('protected-http', 'opentelemetry')).toEqual({ ...HEALED, spans: 6, warnings: [] });
});

it.each(['nock', 'msw'])('changes no outcome of %s, started before the app or after it', async (tool) => {
  const mocked = { outcomes: [503, 503, 'failed', 'failed', 200, 200], calls: 6 };
  expect(await runProcess('protected-http', tool)).toEqual({
    before: mocked,
    after: mocked,
    ...HEALED,
    warnings: [],
  });
});
