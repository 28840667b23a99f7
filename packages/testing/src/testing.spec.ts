import { execFileSync } from 'node:child_process';
import { expect, it, jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { CircuitBreaker, ResilienceModule, Retry } from 'nestjs-breakwater';
import { forceCircuit, recordEvents, skipBackoff } from './index.js';
import { afterTest, outage } from '../../../libs/test-kit/src/fixtures.js';

class Client {
  @Retry({ idempotent: true, delay: '5s', jitter: 0 }) @CircuitBreaker() async call(work) {
    return work();
  }
}

it.each([
  ["Jest's fake timers", () => jest.useFakeTimers()],
  ['real timers', () => undefined],
])(
  'skips backoff, forces a circuit and records events, with %s and an app that was never started',
  async (_, setUpTimers) => {
    const app = await Test.createTestingModule({
      imports: [ResilienceModule.forRoot()],
      providers: [Client],
    }).compile();
    afterTest(() => jest.useRealTimers() && app.close());
    const [client, events] = [app.get(Client), recordEvents(app)];
    setUpTimers();

    forceCircuit(app, 'Client.call', 'open');
    await expect(client.call(() => 'ok')).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    forceCircuit(app, 'Client.call', 'closed');
    events.clear();
    skipBackoff(app);
    await expect(client.call(() => Promise.reject(outage()))).rejects.toMatchObject({ code: 'DOWN' });
    expect(events.ofType('retry').map(({ delayMs }) => delayMs)).toEqual([5_000, 10_000]);

    events.stop();
    await client.call(() => 'ok');
    expect(events.all.at(-1).type).toBe('failure');
  },
);

it('works in Vitest too', () => {
  const args = [
    'node_modules/vitest/vitest.mjs',
    'run',
    '--config',
    'packages/testing/src/vitest.config.mjs',
    '--reporter',
    'json',
  ];
  expect(JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' }))).toMatchObject({
    success: true,
    numPassedTests: 1,
  });
});
