// Run by testing.spec.ts, in Vitest, against the built package.
import { Test } from '@nestjs/testing';
import { InfrastructureException, ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { forceCircuit, recordEvents, skipBackoff } from 'nestjs-breakwater/testing';
import { expect, it, vi } from 'vitest';

it("works with Vitest's fake timers", async () => {
  const policies = {
    stock: { retry: { delay: '5s' }, timeout: '1m', circuitBreaker: { consecutiveFailures: 6, probes: 1 } },
  };
  const app = await Test.createTestingModule({ imports: [ResilienceModule.forRoot({ policies })] }).compile();
  const run = (work) =>
    app
      .get(ResilienceService)
      .execute('stock', work, { idempotent: true })
      .catch(({ code }) => code);
  const events = recordEvents(app);
  vi.useFakeTimers();

  const hanging = run(() => new Promise(() => undefined));
  await vi.advanceTimersByTimeAsync(200_000);
  expect(await hanging).toBe('TIMEOUT');
  skipBackoff(app);
  expect(await run(() => Promise.reject(new InfrastructureException('DOWN', 'down')))).toBe('DOWN');
  await vi.advanceTimersByTimeAsync(30_000);
  expect(await run(() => 'ok')).toBe('ok');
  forceCircuit(app, 'stock', 'open');
  expect(await run(() => 'ok')).toBe('CIRCUIT_OPEN');
  expect(events.ofType('circuit').map(({ to }) => to)).toEqual(['open', 'half-open', 'closed', 'open']);
});
