import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import type { Pool } from 'pg';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import { medianOfTurns } from '../turns.js';

const BACKLOGS = [10_000, 1_000_000];
const ROUNDS = 100;
const MAX_RATIO = 2;
const PREFIX = '{bench}';
const READS = ['a batch', 'a ticket'] as const;

type Statement = readonly [sql: string, values: string[]];
type Reads = Partial<Record<(typeof READS)[number], Statement>>;

/** Lets a real app make the table, and gives the statements with which it reads there. */
async function recordReads(connection: string, pool: Pool, table: string): Promise<Reads> {
  const reads: Reads = {};
  const query = (sql: string, values: string[]): unknown => {
    if (sql.startsWith('select id, job'))
      reads[sql.includes('ticket') ? 'a ticket' : 'a batch'] = [sql, values];
    return pool.query(sql, values);
  };
  const jobs = bullJobs({ connection, prefix: PREFIX, outbox: { dialect: 'postgres', query, table } });
  @Module({ imports: [ResilienceModule.forRoot({ jobs }), ToolsModule.register()] })
  class App {}
  const app = await NestFactory.createApplicationContext(App, { logger: false });
  await app
    .get(ToolExecutor)
    .status('unknown')
    .catch(() => undefined);
  await sleep(500);
  await app.close();
  return reads;
}

async function fill(pool: Pool, table: string, rows: number): Promise<void> {
  await pool.query(`alter table ${table} set (autovacuum_enabled = off)`);
  await pool.query(
    `insert into ${table} (id, format, queue, ticket, job) ` +
      `select gen_random_uuid(), 1, $1, md5(n::text), repeat('x', 200) from generate_series(1, ${rows}) n`,
    [createHash('sha256').update(PREFIX).digest('hex')],
  );
}

export async function compareOutbox(): Promise<void> {
  console.log("\nThe time of the outbox's reads on PostgreSQL, by the rows that wait.");
  const [redis, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);
  const { pool } = postgres;
  try {
    const tables: Reads[] = [];
    for (const rows of BACKLOGS) {
      tables.push(await recordReads(redis.url, pool, `outbox_${rows}`));
      await fill(pool, `outbox_${rows}`, rows);
    }
    const results: Record<string, object> = {};
    // A backlog that has just built up is one that the planner has no statistics of.
    for (const state of ['no statistics', 'analyzed']) {
      if (state === 'analyzed') await pool.query('analyze');
      for (const read of READS) {
        const [few, many] = (await medianOfTurns(tables, ROUNDS, async (reads) => {
          const start = performance.now();
          await pool.query(...reads[read]!);
          return performance.now() - start;
        })) as [number, number];
        const ratio = +(many / few).toFixed(2);
        results[`${read}, ${state}`] = {
          '10,000, ms': +few.toFixed(2),
          '1,000,000, ms': +many.toFixed(2),
          ratio,
        };
        if (ratio > MAX_RATIO) process.exitCode = 1;
      }
    }
    console.table(results);
  } finally {
    await Promise.all([postgres.stop(), redis.stop()]);
  }
}
