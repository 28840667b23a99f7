import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { detached, ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { rehearse } from 'nestjs-breakwater/testing';
import { createTransport } from 'nodemailer';
import { SMTPServer } from 'smtp-server';
import { DataSource } from 'typeorm';
import { percentile } from '../../../../libs/load/src/index.js';
import { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import { Order, sampleApp } from '../../../../libs/test-kit/src/sample-app.js';

const TURNS = 600;
const QUERIES = 50;
const REHEARSALS = Number(process.env.REHEARSALS ?? 1);

/** Users have no switch for the list, so this reaches for the process's own. */
function dependencyList(): { isOn: boolean } {
  const slot = Object.getOwnPropertySymbols(globalThis).find(({ description = '' }) =>
    /^nestjs-breakwater\.v\d+$/.test(description),
  )!;
  return (Reflect.get(globalThis, slot) as () => Map<string, { isOn: boolean }>)().get('dependencies')!;
}

async function costOfList(query: () => Promise<unknown>): Promise<object> {
  const microsecondsWith = async (isOn: boolean): Promise<number> => {
    dependencyList().isOn = isOn;
    const start = performance.now();
    for (let count = 0; count < QUERIES; count++) await query();
    return ((performance.now() - start) * 1_000) / QUERIES;
  };
  const turns: { off: number; on: number }[] = [];
  while (turns.length < TURNS)
    turns.push({ off: await microsecondsWith(false), on: await microsecondsWith(true) });
  const median = (pick: (turn: (typeof turns)[0]) => number): number =>
    +percentile(turns.slice(TURNS / 3).map(pick), 0.5).toFixed(2);
  return { 'query, µs': median(({ off }) => off), 'added, %': median(({ off, on }) => (on / off - 1) * 100) };
}

export async function compareRehearsal(): Promise<void> {
  console.log('\nWhat the list of dependencies adds to a pg query, and the time of a rehearsal.');
  const [postgres, redisServer, inventory, payments, smtpPort] = await Promise.all([
    startPostgres(),
    RedisServer.start(),
    FlakyServer.start(),
    FlakyServer.start(),
    freePort(),
  ]);
  const smtp = new SMTPServer({
    disabledCommands: ['AUTH', 'STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 1,
    logger: false,
  });
  smtp.on('error', () => undefined).listen(smtpPort, '127.0.0.1');
  const url = `postgres://test@127.0.0.1:${postgres.port}/postgres`;
  const database = await new DataSource({
    type: 'postgres',
    url,
    entities: [Order],
    synchronize: true,
  }).initialize();
  const redis = new Redis(redisServer.url).on('error', () => undefined);
  const mailer = createTransport({ host: '127.0.0.1', port: smtpPort });
  @Module({
    imports: [ResilienceModule.forRoot()],
    ...sampleApp({ database, redis, mailer, inventoryUrl: inventory.url, paymentsUrl: payments.url }),
  })
  class App {}
  const app = await NestFactory.create(App, { logger: false });
  try {
    await app.listen(0, '127.0.0.1');
    const query = (): Promise<unknown> => postgres.pool.query('select * from orders where id = $1', [1]);
    const guarded = await app.get(ResilienceService).execute({ timeout: false }, () => costOfList(query));
    console.table({ guarded, unguarded: await detached(() => costOfList(query)) });

    const checkout = `${await app.getUrl()}/checkout`;
    const rows: object[] = [];
    while (rows.length < REHEARSALS) {
      const start = performance.now();
      const report = await rehearse(app, () => fetch(checkout, { method: 'POST' }), {
        onProgress: () => undefined,
      });
      rows.push({
        steps: report.rows.length / 3,
        findings: report.findings.length,
        seconds: +((performance.now() - start) / 1_000).toFixed(1),
      });
    }
    console.table(rows);
  } finally {
    await app.close();
    redis.disconnect();
    smtp.close();
    await database.destroy();
    await Promise.all([postgres.stop(), redisServer.stop(), inventory.stop(), payments.stop()]);
  }
}
