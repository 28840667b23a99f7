import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, Socket } from 'node:net';
import { runInThisContext } from 'node:vm';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { ResilienceService } from 'nestjs-breakwater';
import { rehearse } from 'nestjs-breakwater/testing';
import { createTransport } from 'nodemailer';
import pg from 'pg';
import request from 'supertest';
import { DataSource } from 'typeorm';
import { afterTest, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startSmtpServer } from '../../../libs/test-kit/src/mail.js';
import { startApp, startContext } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { describeWithRedis, startRedis } from '../../../libs/test-kit/src/redis.js';
import { Order, sampleApp } from '../../../libs/test-kit/src/sample-app.js';

const withoutAddress = (step) => step.replace(/ \(.*/, '');

describeWithRedis('a sample app', () => {
  describeWithPostgres('on five dependencies', () => {
    let postgres;
    beforeAll(async () => void (postgres = await startPostgres()));
    afterAll(() => postgres.stop());

    async function open(mistakes, adapter = 'express', extra = {}) {
      const [redisServer, smtp, inventory, payments] = await Promise.all([
        startRedis(),
        startSmtpServer(),
        startServer(),
        startServer(),
      ]);
      const options = {
        host: '127.0.0.1',
        port: postgres.port,
        username: 'test',
        password: 's3cret',
        database: 'postgres',
        extra,
      };
      const database = await new DataSource({
        type: 'postgres',
        driver: pg,
        ...options,
        entities: [Order],
        synchronize: true,
      }).initialize();
      const redis = new Redis(redisServer.url).on('error', () => undefined);
      afterTest(() => Promise.all([database.destroy(), redis.disconnect(), smtp.stop()]));
      const mailer = createTransport({ host: '127.0.0.1', port: smtp.port });
      const { app } = await startApp(
        adapter,
        sampleApp(
          { database, redis, mailer, inventoryUrl: inventory.url, paymentsUrl: payments.url },
          mistakes,
        ),
      );
      const checkOut = () => request(app.getHttpServer()).post('/checkout');
      return { app, checkOut, payments, resilience: app.get(ResilienceService) };
    }

    it('lists each, with the line that calls it unguarded, and nothing that was sent', async () => {
      const { checkOut, resilience } = await open(['no guards']);
      await checkOut().expect(201);
      const lineAt = (place) =>
        readFileSync(place.split(':')[0], 'utf8').split('\n')[place.split(':')[1] - 1];
      const list = resilience.dependencies();
      expect(
        Object.fromEntries(
          list.map(({ kind, calls, unguardedAt }) => [
            `${kind} ${calls}${/axios/.exec(lineAt(unguardedAt[0])) ?? ''}`,
            lineAt(unguardedAt[0]),
          ]),
        ),
      ).toEqual({
        'redis 2': expect.stringContaining('redis.get'),
        'http 1': expect.stringContaining('fetch('),
        'postgres 5': expect.stringContaining('.save('),
        'http 1axios': expect.stringContaining('axios.post'),
        'smtp 1': expect.stringContaining('sendMail'),
      });
      expect([list.length, JSON.stringify(list)]).toEqual([
        5,
        expect.not.stringMatching(/s3cret|kettle|basket|charges|orders|customer/i),
      ]);
      expect(
        resilience
          .audit()
          .findings.slice(0, 5)
          .map(({ rule }) => rule),
      ).toEqual(Array(5).fill('unguarded'));
    });

    it("does not nag about a database with the driver's own timeout", async () => {
      const { checkOut, resilience } = await open(['no guards'], 'express', { statement_timeout: 5_000 });
      await checkOut();
      const nagged = resilience.audit().findings.filter(({ rule }) => rule === 'unguarded');
      expect([nagged.length, JSON.stringify(nagged)]).toEqual([4, expect.not.stringContaining('postgres')]);
    });

    it('names the methods that guard each, and counts errors', async () => {
      const { checkOut, payments, resilience } = await open([]);
      payments.next(503);
      await checkOut();
      await checkOut();
      const list = resilience.dependencies();
      expect(list.map(({ unguardedCalls }) => unguardedCalls)).toEqual([0, 0, 0, 0, 0]);
      expect(list).toContainEqual(
        expect.objectContaining({
          address: new URL(payments.url).host,
          calls: 2,
          errors: 1,
          meanMs: expect.any(Number),
          guardedBy: [{ operation: 'Steps.charge', writes: true }],
        }),
      );
    });

    it('has each planted mistake found under its rule', async () => {
      const { app, checkOut } = await open([
        'wrongly idempotent',
        "client's own retry",
        'no timeout',
        'not awaited',
      ]);
      const { findings } = await rehearse(app, checkOut, { patience: '1s', onProgress: () => undefined });
      const occurrences = findings.flatMap(({ rule, occurrences: each }) =>
        each.map(({ step, fault }) => `${rule}: ${withoutAddress(step)}, ${fault}`),
      );
      expect(findings.map(({ rule }) => rule)).toEqual(['repeated', 'repeated', 'crashes', 'hangs']);
      expect(occurrences).toEqual([
        'repeated: COMMIT, answer lost',
        'repeated: POST /charges, answer lost',
        'crashes: mail, down',
        'crashes: mail, answer lost',
        'hangs: GET /stock/kettle, hangs',
      ]);
    });

    it('has no finding once they are mended, and shows what stood half done', async () => {
      const [{ app, checkOut }, progress] = [await open([], 'fastify'), []];
      const report = await rehearse(app, checkOut, {
        onProgress: ({ done, total }) => progress.push(`${done}/${total}`),
      });
      expect([report.findings, progress.at(-1), report.toMarkdown()]).toEqual([
        [],
        '30/30',
        expect.not.stringContaining('not rehearsed'),
      ]);
      expect(report.rows.filter(({ step }) => step.startsWith('POST'))).toMatchObject([
        { fault: 'down', got: '503 SERVICE_UNAVAILABLE', policies: '2 retries', stood: ['INSERT orders'] },
        {
          fault: 'hangs',
          got: '504 TIMEOUT',
          policies: expect.stringContaining('retry withheld'),
          stood: ['INSERT orders'],
        },
        {
          fault: 'answer lost',
          policies: expect.stringContaining('retry withheld'),
          stood: ['INSERT orders', 'POST /charges'],
        },
      ]);
    });
  });
});

describe('a rehearsal', () => {
  const realProcess = runInThisContext('process');
  const patches = () => [
    Socket.prototype._write,
    Socket.prototype.push,
    Socket.prototype.connect,
    ...realProcess.listeners('uncaughtException'),
  ];

  it("leaves nothing behind when the scenario throws, and gives the scenario's error", async () => {
    const [{ app }, { url }] = [await startContext({}), await startServer()];
    const before = patches();
    await expect(
      rehearse(app, () => fetch(url).then(() => Promise.reject(new Error('A bug')))),
    ).rejects.toThrow('A bug');
    expect(patches()).toEqual(before);
  });

  it('says so if the steps differ between runs, or there are none', async () => {
    const [{ app }, { url }] = [await startContext({}), await startServer()];
    let path = '/';
    await expect(rehearse(app, () => fetch(url + (path += 'a')))).rejects.toThrow(
      /steps differ between runs, as only one made GET \/aa/,
    );
    await expect(rehearse(app, () => ({ status: 401 }))).rejects.toThrow(/called no dependency, and got 401/);
  });

  it('refuses an app whose calls are not watched, before it runs the scenario', async () => {
    const { app } = await startContext({ resilience: { watch: false } });
    let runs = 0;
    await expect(rehearse(app, () => runs++)).rejects.toThrow(/the app has watch: false/);
    expect(runs).toBe(0);
  });

  it('refuses a dependency that is not on loopback, before it looks the name up', async () => {
    const { app } = await startContext({});
    const errors = [];
    const pay = () =>
      fetch('http://payments.invalid/charges', { method: 'POST' }).catch(({ cause }) =>
        errors.push(cause.address),
      );
    await expect(rehearse(app, pay)).rejects.toThrow(/payments.invalid:80, which is not on loopback/);
    expect(errors).toEqual(['127.0.0.1']);
  });

  it('shows an unknown client by its address, and does not pass it', async () => {
    const { app, resilience } = await startContext({});
    const server = createServer((socket) => socket.resume().end('hello')).listen(0, '127.0.0.1');
    await once(server, 'listening');
    afterTest(() => server.close());
    const { port } = server.address();
    const { rows } = await rehearse(app, () => once(connect(port, '127.0.0.1').end('hi').resume(), 'close'));
    expect(rows.map(({ got }) => got)).toEqual(Array(3).fill('not rehearsed: no watcher knows its client'));
    expect(resilience.dependencies()).toMatchObject([
      { kind: 'tcp', address: `127.0.0.1:${port}`, calls: 2 },
    ]);
  });

  it('takes a keyed or accepted repeat for no finding, and starts each run with a closed circuit', async () => {
    const [{ app, resilience }, { url }] = [await startContext({}), await startServer()];
    const policy = {
      retry: { maxAttempts: 2 },
      timeout: '1m',
      circuitBreaker: { consecutiveFailures: 2, openFor: '1h' },
    };
    const post = (headers) => () =>
      resilience.execute(policy, () => fetch(url, { method: 'POST', headers }), { idempotent: true });
    const reports = [
      await rehearse(app, post({})),
      await rehearse(app, post({ 'Idempotency-Key': 'one' })),
      await rehearse(app, post({}), { accept: [{ rule: 'repeated', step: 'POST' }] }),
    ];
    expect(reports.map(({ findings }) => findings.map(({ rule }) => rule))).toEqual([['repeated'], [], []]);
    await expect(rehearse(app, post({}), { accept: ['repeats'] })).rejects.toThrow(
      /accept.*broken, repeated, crashes, misleading, hangs/,
    );
  });

  it.each([
    ['node:test', ['--test', 'packages/rehearsal/src/rehearse.node.mjs'], /pass 2/],
    [
      'Vitest',
      ['node_modules/vitest/vitest.mjs', 'run', '--config', 'packages/rehearsal/src/vitest.config.mjs'],
      /2 passed/,
    ],
  ])('works under %s', (_runner, args, passed) => {
    expect(
      execFileSync(process.execPath, args, { encoding: 'utf8', env: { ...process.env, NO_COLOR: '1' } }),
    ).toMatch(passed);
  });
});
