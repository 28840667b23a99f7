// Run by memory-jobs.spec.ts, in Vitest, against the built package.
import { createRequire } from 'node:module';
import { Test } from '@nestjs/testing';
import { InfrastructureException, ResilienceModule } from 'nestjs-breakwater';
import { DeadLetters, memoryJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { expect, it, vi } from 'vitest';

class Shipping {
  async ship() {
    throw new InfrastructureException('CARRIER_DOWN', 'The carrier is down');
  }
}
const { prototype } = Shipping;
Reflect.decorate(
  [Tool('ship', { idempotent: true })],
  prototype,
  'ship',
  Object.getOwnPropertyDescriptor(prototype, 'ship'),
);

it("tries a job for a day on Vitest's fake timers, and loads no Redis client", async () => {
  const app = await Test.createTestingModule({
    imports: [ResilienceModule.forRoot({ jobs: memoryJobs() }), ToolsModule.register()],
    providers: [Shipping],
  }).compile();
  app.useLogger(false);
  await app.init();
  vi.useFakeTimers();

  const tools = app.get(ToolExecutor);
  const { ticket } = await tools.submit('ship');
  await vi.advanceTimersByTimeAsync(23 * 3_600_000);
  expect(['waiting', 'running']).toContain((await tools.status(ticket)).state);
  await vi.advanceTimersByTimeAsync(2 * 3_600_000);
  expect(await app.get(DeadLetters).get(ticket)).toMatchObject({ reason: 'out-of-time' });
  await app.close();
  expect(vi.getTimerCount()).toBe(0);
  const loaded = Object.keys(createRequire(import.meta.url).cache);
  expect(loaded.filter((file) => /node_modules.(bullmq|ioredis)/.test(file))).toEqual([]);
}, 60_000);
