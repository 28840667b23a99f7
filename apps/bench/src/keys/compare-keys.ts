import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { Idempotent, ResilienceModule } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { redisStore } from 'nestjs-breakwater/redis';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { percentile } from '../../../../libs/load/src/index.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';

const TURNS = 30;
const REQUESTS = 100;
const JOBS = 60;

@Controller()
class Routes {
  @Post('plain') plain(): object {
    return { ok: true };
  }
  @Post('keyed') @Idempotent({ scope: false }) keyed(): object {
    return { ok: true };
  }
}

@Injectable()
class Tools {
  readonly waits: number[] = [];
  readonly committedAt = new Map<number, number>();
  @Tool('note') async note(job: number): Promise<void> {
    this.waits.push(performance.now() - this.committedAt.get(job)!);
  }
}

async function microsecondsPer(url: string, keyOf: () => string): Promise<number> {
  const start = performance.now();
  for (let count = 0; count < REQUESTS; count++) {
    const sent = request(url, { method: 'POST', headers: { 'idempotency-key': keyOf() } }).end();
    const [answer] = (await once(sent, 'response')) as [NodeJS.ReadableStream];
    await once(answer.resume(), 'end');
  }
  return ((performance.now() - start) * 1_000) / REQUESTS;
}

export async function compareKeys(): Promise<void> {
  console.log('\nThe time of a request with an idempotency key, and the wait of a job in the outbox.');
  const [server, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
  const redis = new Redis(server.url);
  const query = (sql: string, values: string[]): unknown => postgres.pool.query(sql, values);
  const jobs = bullJobs({ connection: server.url, prefix: 'bench', outbox: { dialect: 'postgres', query } });
  @Module({
    imports: [
      ResilienceModule.forRoot({ store: redisStore(redis, { prefix: 'bench' }), jobs }),
      ToolsModule.register(),
    ],
    controllers: [Routes],
    providers: [Tools],
  })
  class App {}
  const app = await NestFactory.create(App, { logger: false });
  try {
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    const kinds = {
      'no decorator': ['plain', randomUUID],
      'a new key': ['keyed', randomUUID],
      'a replay': ['keyed', () => 'same'],
    } as const;
    const times = new Map(Object.keys(kinds).map((kind) => [kind, [] as number[]]));
    for (let turn = 0; turn < TURNS; turn++)
      for (const [kind, [path, keyOf]] of Object.entries(kinds))
        times.get(kind)!.push(await microsecondsPer(`${url}/${path}`, keyOf));
    const median = (kind: string): number => percentile(times.get(kind)!.slice(TURNS / 2), 0.5);
    const rowOf = (kind: string): object => ({
      µs: Math.round(median(kind)),
      ratio: +(median(kind) / median('no decorator')).toFixed(2),
    });
    console.table(Object.fromEntries(Object.keys(kinds).map((kind) => [kind, rowOf(kind)])));

    const { waits, committedAt } = app.get(Tools);
    for (let job = 0; job < JOBS; job++) {
      await sleep(Math.random() * 150);
      committedAt.set(job, performance.now());
      await app.get(ToolExecutor).submit('note', job, { transaction: query });
    }
    await sleep(1_000);
    console.table({
      'from commit to start, ms': {
        jobs: waits.length,
        median: Math.round(percentile(waits, 0.5)),
        p95: Math.round(percentile(waits, 0.95)),
      },
    });
  } finally {
    await app.close();
    redis.disconnect();
    await Promise.all([postgres.stop(), server.stop()]);
  }
}
