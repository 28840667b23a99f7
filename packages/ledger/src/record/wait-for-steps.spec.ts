import { waitForSteps } from './wait-for-steps.js';

const STEP = { seen: 'a SELECT' };

it('waits through a gap between two steps', async () => {
  const ledger = { stepInFlight: STEP };
  const polls = [undefined, STEP, undefined, undefined, 'not reached'];
  await waitForSteps(ledger, 60_000, async () => void (ledger.stepInFlight = polls.shift()));
  expect(polls).toEqual(['not reached']);
});

it('ends when the time is up, or the pause is interrupted', async () => {
  expect(await waitForSteps({ stepInFlight: STEP }, 60)).toBeUndefined();
  expect(await waitForSteps({ stepInFlight: STEP }, 60_000, async () => 'shutdown')).toBe('shutdown');
});
