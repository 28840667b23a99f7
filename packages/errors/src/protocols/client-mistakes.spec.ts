// A client's bad token or value is a 4xx that opens no circuit. The same error about our own is a 5xx.
import { describe, expect, it } from '@jest/globals';
import { All, Controller, Req } from '@nestjs/common';
import { JwtService } from '@nestjs/jwt';
import { createVerifier } from 'fast-jwt';
import { jwtVerify } from 'jose';
import { ObjectId } from 'mongodb';
import * as openid from 'openid-client';
import OAuth2Strategy from 'passport-oauth2';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { prismaOn } from '../../../../libs/test-kit/src/prisma.js';
import { pgPool, SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { CircuitBreaker, ResilienceService } from '../../../module/src/index.js';

/** Sends the request twelve times, which is enough to open a circuit. */
async function outcomeOf(work, { body = {}, headers = {}, adapter = 'express' } = {}) {
  @Controller()
  class Routes {
    @All() @CircuitBreaker() async handle(@Req() request) {
      await work(request);
    }
  }
  const { app, get, logs } = await startApp(adapter, { controllers: [Routes] });
  const init = {
    method: 'POST',
    body: JSON.stringify(body),
    headers: { 'content-type': 'application/json', ...headers },
  };
  const first = await get('/', init);
  for (let count = 1; count < 12; count++) await get('/', init);
  const [{ state }] = app.get(ResilienceService).snapshot().circuits;
  return { status: first.status, text: first.text, state, alerts: Math.min(1, logs.errors.length) };
}

const theirs = (status) => ({ status, state: 'closed', alerts: 0 });
const OURS = { status: 500, alerts: 1 };

const SECRET = 'a secret of thirty-two characters';
const jwt = new JwtService({ secret: SECRET });
const VERIFIERS = {
  '@nestjs/jwt': (token, secret) => new JwtService({ secret }).verifyAsync(token),
  jose: (token, secret) => jwtVerify(token, secret && Buffer.from(secret)),
  'fast-jwt': (token, key) => createVerifier({ key })(token),
};
const [header, , signature] = jwt.sign({}).split('.');
const BAD_TOKENS = {
  expired: jwt.sign({ exp: 1_000_000_000 }),
  'not yet valid': jwt.sign({ nbf: 9_000_000_000 }),
  forged: new JwtService({ secret: 'another' }).sign({}),
  malformed: 'abc',
  'no JSON': `${header}.YWJj.${signature}`,
  unsigned: jwt.sign({}).replace(/[^.]+$/, ''),
};
const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });
const tokenOf = ({ headers }) => headers.authorization.slice('Bearer '.length);

describe.each(Object.entries(VERIFIERS))('%s', (name, verify) => {
  it.each(Object.entries(BAD_TOKENS))('a token that is %s is a 401', async (_, token) => {
    expect(await outcomeOf((request) => verify(tokenOf(request), SECRET), bearing(token))).toMatchObject(
      theirs(401),
    );
  });

  it('a missing secret is ours', async () => {
    expect(await outcomeOf((request) => verify(tokenOf(request)), bearing(jwt.sign({})))).toMatchObject(OURS);
  });

  it('an expired token of our own is ours', async () => {
    // fast-jwt does not tell which token it was, so any token in the request may be the one.
    const request = name === 'fast-jwt' ? {} : bearing(jwt.sign({}, { expiresIn: 60 }));
    expect(await outcomeOf(() => verify(BAD_TOKENS.expired, SECRET), request)).toMatchObject(OURS);
  });
});

describe.each([
  [
    'openid-client',
    (url) => {
      const config = new openid.Configuration({ issuer: url, token_endpoint: url }, 'app', 'secret');
      openid.allowInsecureRequests(config);
      return openid.genericGrantRequest(config, 'authorization_code', { code: 'old' });
    },
  ],
  [
    'passport-oauth2',
    (url) =>
      new Promise((_, error) => {
        const options = { authorizationURL: url, tokenURL: url, clientID: 'app', clientSecret: 'secret' };
        Object.assign(new OAuth2Strategy(options, () => undefined), { error }).authenticate({
          query: { code: 'old' },
        });
      }),
  ],
])('%s', (_, exchange) => {
  const answering = async (error) => (await startServer(() => ({ status: 400, body: { error } }))).url;

  it("a client's spent code is a 401", async () => {
    const url = await answering('invalid_grant');
    expect(await outcomeOf(() => exchange(url), { body: { code: 'old' } })).toMatchObject(theirs(401));
  });

  it.each(['invalid_grant', 'invalid_client'])('%s for a grant of our own is a 5xx', async (error) => {
    const url = await answering(error);
    expect((await outcomeOf(() => exchange(url))).status).toBeGreaterThanOrEqual(500);
  });
});

it.each(ADAPTERS)('a malformed ObjectId is a 400 on %s', async (adapter) => {
  const work = ({ body }) => new ObjectId(body.id ?? 'ours');
  expect(await outcomeOf(work, { adapter, body: { id: 'abc' } })).toMatchObject(theirs(400));
  expect(await outcomeOf(work, { adapter })).toMatchObject(OURS);
});

const LONG = 's3cr3t'.repeat(20);
const BAD_VALUES = {
  postgres: [
    ['id', 's3cr3t', (value) => `select * from marks where gen_random_uuid() = '${value}'`],
    ['name', LONG, (value) => `insert into marks values ('${value}')`],
    ['id', 99_999_999_999, (value) => `insert into accounts values ('${value}')`],
    ['day', '2020-13-45', (value) => `select '${value}'::date`],
    ['limit', -1, (value) => `select 1 limit ${value}`],
  ],
  mariadb: [
    ['name', LONG, (value) => `insert into marks values ('${value}')`],
    ['id', 's3cr3t', (value) => `insert into accounts values ('${value}', 1)`],
    ['balance', 99_999_999_999, (value) => `insert into accounts values (3, ${value})`],
  ],
};

for (const server of ['postgres', 'mariadb'])
  describeWithDatabase(server, (database) => {
    it.each(Object.keys(SQL_CLIENTS[server]))('a value that does not fit, through %s', async (client) => {
      const db = await SQL_CLIENTS[server][client](database.port, 2);
      afterTest(() => db.close());
      for (const [field, value, sql] of BAD_VALUES[server]) {
        const work = () => db.query(sql(value));
        const sent = await outcomeOf(work, { body: { order: { [field]: value } } });
        expect([sql(value), sent]).toMatchObject([
          sql(value),
          { ...theirs(400), text: expect.not.stringContaining('s3cr3t') },
        ]);
        expect(await outcomeOf(work, { body: { other: 'fine' } })).toMatchObject({
          ...OURS,
          state: 'closed',
        });
      }
    });

    if (server !== 'postgres') return;
    it("the same through Prisma's models", async () => {
      const prisma = prismaOn(pgPool(database.port, 2));
      afterTest(() => prisma.$disconnect());
      const body = { name: LONG, id: 99_999_999_999 };
      for (const work of [
        () => prisma.mark.create({ data: { name: body.name } }),
        () => prisma.account.findUnique({ where: { id: body.id } }),
      ])
        expect([await outcomeOf(work, { body }), await outcomeOf(work)]).toMatchObject([theirs(400), OURS]);
    });
  });
