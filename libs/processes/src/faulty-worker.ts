// A worker whose tools stall it or kill it, as their input says.
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { Tool, ToolsModule } from 'nestjs-breakwater/tools';

const [connection, baseUrl] = process.argv.slice(2) as [string, string];
const dependency = createFetch({ baseUrl });

/** Blocks the event loop for longer than the lock lasts. */
function stall(): void {
  process.send?.('stalling');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_500);
}

@Injectable()
class Tools {
  @Tool('sync', { idempotent: true })
  async sync(input: string): Promise<void> {
    await sleep(input === 'kill' ? 100 : 400);
    if (input === 'kill') process.exit(9);
  }

  @Tool('charge')
  async charge(input: string): Promise<void> {
    try {
      if (input.startsWith('stall')) stall();
      await (await dependency('/charge', { method: 'POST' })).text();
      if (input.startsWith('charge')) stall();
      if (input.endsWith('wait')) await sleep(300);
    } finally {
      process.send?.('over');
    }
  }
}

const jobs = bullJobs({ connection, prefix: 'test', lockDuration: '1s' });
@Module({ imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register()], providers: [Tools] })
class AppModule {}
await NestFactory.createApplicationContext(AppModule, { logger: false });
process.on('disconnect', () => process.exit());
