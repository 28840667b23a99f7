import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Controller, Get, Post } from '@nestjs/common';
import { ResilienceService, Timeout } from 'nestjs-breakwater';
import { rehearse } from 'nestjs-breakwater/testing';
import pg from 'pg';
import request from 'supertest';
import { afterTest, startServer } from '../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../libs/test-kit/src/nest-app.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';

describeWithPostgres('an app with protectClients', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
    await postgres.pool.query('create table orders (id serial)');
  });
  afterAll(() => postgres.stop());

  async function rehearsed(method, path) {
    const api = await startServer();
    const pool = new pg.Pool({ host: '127.0.0.1', port: postgres.port, user: 'test', database: 'postgres' });
    afterTest(() => pool.end());
    pool.on('error', () => undefined);
    const count = async () => (await pool.query('select count(*) from orders')).rows;
    @Controller()
    class Routes {
      @Get('count') count() {
        return count();
      }
      @Get('hasty') @Timeout('2s') async hasty() {
        return count();
      }
      @Get('patient') @Timeout('1m') async patient() {
        return count();
      }
      @Get('stock') async stock() {
        return (await fetch(api.url)).json();
      }
      @Post('order') async order() {
        await pool.query('insert into orders default values');
      }
    }
    const { app } = await startApp('express', {
      controllers: [Routes],
      resilience: { protectClients: true },
    });
    const scenario = () => request(app.getHttpServer())[method](path);
    const { rows, findings } = await rehearse(app, scenario, { patience: '1s', onProgress: () => undefined });
    return {
      rows: Object.fromEntries(rows.map(({ fault, got, policies }) => [fault, `${got}: ${policies}`])),
      findings,
      scenario,
      resilience: app.get(ResilienceService),
    };
  }

  it('has no finding for a read, says what was done, and works afterwards', async () => {
    const { rows, findings, scenario, resilience } = await rehearsed('get', '/count');
    expect([rows, findings]).toEqual([
      {
        down: expect.stringMatching(/^503 SERVICE_UNAVAILABLE: .*connection held/),
        hangs: '504 TIMEOUT: cut as frozen',
        'answer lost': '200: read sent again',
      },
      [],
    ]);
    expect((await scenario()).status).toBe(200);
    expect(resilience.dependencies()).toMatchObject([{ kind: 'postgres', protection: { cut: 1 } }]);
    expect(resilience.audit().findings.filter(({ rule }) => rule === 'unguarded')).toEqual([]);
  });

  it.each([
    ['/hasty', '504 TIMEOUT: '],
    ['/patient', '504 TIMEOUT: cut as frozen'],
  ])('lets the shorter of a timeout and the freeze limit end a hang: %s', async (path, expected) => {
    expect((await rehearsed('get', path)).rows.hangs).toBe(expected);
  });

  it.each([
    ['post', '/order'],
    ['get', '/stock'],
  ])('still finds a hang that it does not end, and says why: %s %s', async (method, path) => {
    const { rows, findings } = await rehearsed(method, path);
    expect(rows.down).toContain('connection held');
    expect(findings).toMatchObject([
      { rule: 'hangs', fault: 'hangs', message: expect.stringContaining('protectClients ends only a read') },
    ]);
  });
});
