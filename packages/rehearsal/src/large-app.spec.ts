import assert from 'node:assert';
import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { rehearse } from 'nestjs-breakwater/testing';
import pg from 'pg';
import { BANK_TABLES, bankApp } from '../../../libs/test-kit/src/bank-app.js';
import { afterTest, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { prismaOn } from '../../../libs/test-kit/src/prisma.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';

/** Set REHEARSALS to repeat the test. Each rehearsal must give exactly the same findings. */
const ROUNDS = Array.from({ length: Number(process.env.REHEARSALS ?? 1) }, (_, index) => index + 1);

const lineAt = (place) => readFileSync(place.split(':')[0], 'utf8').split('\n')[place.split(':')[1] - 1];
const actionOf = (step) => step.replace(/ \(.*/, '');

async function openBank() {
  const [postgres, cache, rates, payments] = await Promise.all([
    startPostgres(),
    startRedis(),
    startServer(),
    startServer(),
  ]);
  await postgres.pool.query(BANK_TABLES);
  const pool = new pg.Pool({ host: '127.0.0.1', port: postgres.port, user: 'test', database: 'postgres' });
  pool.on('error', () => undefined).on('connect', (client) => client.on('error', () => undefined));
  const prisma = prismaOn(pool);
  const redis = new Redis(cache.url, { maxRetriesPerRequest: 0, retryStrategy: () => 5 }).on(
    'error',
    () => undefined,
  );
  afterTest(async () => {
    redis.disconnect();
    await prisma.$disconnect();
    await postgres.stop();
  });
  const { app, post } = await startApp(
    'express',
    bankApp({ prisma, redis, ratesUrl: rates.url, paymentsUrl: payments.url }),
  );
  return { app, post, prisma, admin: postgres.pool };
}

describeWithRedis('an app of Prisma, Redis and HTTP', () => {
  describeWithPostgres('with some 80 steps', () => {
    it.each(ROUNDS)(
      'has one finding for each mistake, with its line (%i)',
      async () => {
        const { app, post, prisma, admin } = await openBank();
        const report = await rehearse(app, () => post('/settle'), {
          beforeEach: () => admin.query('update accounts set balance = 100'),
          async check() {
            const accounts = await prisma.account.findMany();
            const total = accounts.reduce((sum, { balance }) => sum + balance, 0);
            assert(total === 1_000, `The accounts hold ${total}.`);
          },
          patience: '2s',
          onProgress: () => undefined,
        });

        const found = report.findings.map(({ rule, step, fault, place, occurrences }) => [
          `${rule}: ${actionOf(step)}, ${fault}, in ${occurrences.length} runs`,
          lineAt(place),
        ]);
        expect(found).toEqual([
          ['broken: UPDATE accounts, answer lost, in 6 runs', expect.stringContaining('decrement')],
          ['repeated: POST /charges, answer lost, in 1 runs', expect.stringContaining('/charges')],
          ['crashes: POST /receipts, answer lost, in 2 runs', expect.stringContaining('void fetch')],
          ['misleading: SELECT marks, down, in 4 runs', expect.stringContaining("'session'")],
          ['hangs: GET /rates/eur, hangs, in 2 runs', expect.stringContaining('/rates/eur')],
        ]);
        expect(report.findings[0].message).toMatch(
          /after UPDATE accounts at \S+:\d+ took effect: The accounts hold 990/,
        );
        const markdown = report.toMarkdown();
        expect(markdown.slice(markdown.indexOf('| Finding')).length).toBeLessThan(80 * 24);
        expect([report.rows.length / 3, markdown]).toEqual([
          83,
          expect.not.stringMatching(/not rehearsed|not checked/),
        ]);

        const steps = new Set(
          report.rows.map(
            ({ step, place }) => `${actionOf(step)}: ${/(\w+\.)?[$\w]+\(/.exec(lineAt(place))[0]}`,
          ),
        );
        expect([...steps]).toEqual([
          'SELECT marks: mark.findFirst(',
          'SELECT accounts: account.findFirst(',
          'GET /rates/eur: fetch(',
          'GET /rates/usd: fetch(',
          'GET statement:…: redis.get(',
          'SELECT accounts: account.findUnique(',
          'SELECT baskets: basket.findMany(',
          'SELECT items: basket.findMany(',
          'SELECT items: item.count(',
          'SELECT accounts: account.aggregate(',
          'SELECT marks: mark.findMany(',
          'UPDATE accounts: account.update(',
          'SELECT items: item.findFirst(',
          'BEGIN: prisma.$transaction(',
          'DELETE marks: mark.deleteMany(',
          'INSERT marks: mark.create(',
          'COMMIT: prisma.$transaction(',
          'POST /charges: fetch(',
          'POST /receipts: fetch(',
        ]);
      },
      600_000,
    );
  });
});
