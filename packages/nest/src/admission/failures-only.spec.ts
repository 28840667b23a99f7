import { beforeEach, describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, HttpException, Query as QueryString, Res, UseGuards } from '@nestjs/common';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { afterTest, gate, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { RateLimit } from '../../../module/src/index.js';
import { redisStore } from '../../../redis/src/index.js';

const FAILURES = { limit: 2, per: '1h', by: () => 'ada', count: 'failures' } as const;

let guesses, wait, hangUps;
beforeEach(() => void ([guesses, wait, hangUps] = [0, undefined, 0]));

/** Answers with the status that the request asks for. */
class Verdict {
  async canActivate(context) {
    const http = context.switchToHttp();
    const [status, response] = [Number(http.getRequest().query.status), http.getResponse()];
    (response.raw ?? response).once('close', () => (hangUps += 1));
    guesses += 1;
    await wait;
    if (status >= 400) throw new HttpException('No', status);
    return true;
  }
}

@Controller()
@UseGuards(Verdict)
class Logins {
  @Get('window') @RateLimit(FAILURES) window(@QueryString('status') status, @Res() response) {
    response.status(Number(status)).send();
  }
  @Get('bucket') @RateLimit({ ...FAILURES, algorithm: 'token-bucket' }) bucket() {}
  @Get('stacked')
  @RateLimit({ ...FAILURES, algorithm: 'token-bucket' })
  @RateLimit({ limit: 1, per: '1h', by: () => 'all' })
  stacked() {}
  @Get('costly')
  @RateLimit(FAILURES)
  @RateLimit({ limit: 1, cost: () => 2, per: '1h', by: 'user' })
  costly() {}
}

async function start(adapter, resilience = {}) {
  const app = await startApp(adapter, { controllers: [Logins], resilience });
  const statusOf = async (path, status, init = {}) =>
    (await app.get(`/${path}?status=${status}`, init)).status;
  const inTurn = async (path, statuses) => {
    const answers = [];
    for (const status of statuses) answers.push(await statusOf(path, status));
    return answers;
  };
  return { statusOf, inTurn };
}

describe.each(ADAPTERS)('a limit on failures, on %s', (adapter) => {
  it.each([200, 204, 302, 500, 503])('does not count a %i', async (status) => {
    const { inTurn } = await start(adapter);
    const sent = [401, status, status, status, 401];
    expect(await inTurn('window', [...sent, 200])).toEqual([...sent, 429]);
  });

  it.each([400, 401, 403, 404, 422, 429])(
    "counts the app's %i, and then lets no guess reach a guard",
    async (status) => {
      const { inTurn } = await start(adapter);
      expect([await inTurn('bucket', [200, 200, 200, status, status, 200]), guesses]).toEqual([
        [200, 200, 200, status, status, 429],
        5,
      ]);
    },
  );

  it('does not count a refusal by another of our limits, and gives its place back only once', async () => {
    const { inTurn } = await start(adapter);
    expect(await inTurn('stacked', [401, 200, 200, 200, 401, 401])).toEqual([401, 200, 429, 429, 401, 429]);
    expect(await inTurn('costly', [200, 200, 200, 401, 401, 401])).toEqual([429, 429, 429, 401, 401, 429]);
  });

  it('lets no more parallel guesses through than the limit', async () => {
    const [{ statusOf }, release, answers] = [await start(adapter), gate(), []];
    wait = release.promise;
    afterTest(release.open);
    const all = Array.from({ length: 20 }, async () => answers.push(await statusOf('window', 401)));
    await until(() => answers.length === 18);
    release.open();
    await Promise.all(all);
    expect([guesses, answers]).toEqual([2, [...Array(18).fill(429), 401, 401]]);
  });

  it('counts a request whose client hangs up, though it then succeeds', async () => {
    const [{ statusOf }, release, leave] = [await start(adapter), gate(), new AbortController()];
    wait = release.promise;
    for (const _ of [1, 2]) void statusOf('bucket', 200, { signal: leave.signal }).catch(() => undefined);
    await until(() => guesses === 2);
    leave.abort();
    await until(() => hangUps === 2);
    release.open();
    expect(await statusOf('bucket', 200)).toBe(429);
  });

  it("the manual's login stops a guesser, and locks out nobody else", async () => {
    class PasswordGuard {
      canActivate = (context) => context.switchToHttp().getRequest().body?.password === 'right';
    }
    const controllers = [fromManual('policies/rate-limit.md', 'LoginController', {}, { PasswordGuard })];
    const { get } = await startApp(adapter, { controllers, trustProxy: true });
    const logIn = async (address, email, password) => {
      const headers = { 'content-type': 'application/json', 'x-forwarded-for': address };
      return (await get('/login', { method: 'POST', headers, body: JSON.stringify({ email, password }) }))
        .status;
    };
    for (let count = 0; count < 7; count++)
      expect(await logIn('192.0.2.1', 'ada@shop.example', 'right')).toBe(201);
    for (const email of ['ada', 'ADA', ' ada', 'Ada', 'ａda'])
      expect(await logIn('192.0.2.1', `${email}@shop.example`, 'wrong')).toBe(403);
    expect([
      await logIn('192.0.2.1', 'ada@shop.example', 'right'),
      await logIn('192.0.2.2', 'ada@shop.example', 'right'),
      await logIn('192.0.2.1', 'bob@shop.example', 'right'),
      await logIn('192.0.2.1', { toString: 1 }, 'wrong'),
      (await get('/login', { method: 'POST' })).status,
    ]).toEqual([429, 201, 201, 403, 403]);
  });

  it('is refused on a GraphQL operation', async () => {
    @Resolver()
    class Session {
      @Query(() => String) @RateLimit(FAILURES) login() {}
    }
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
    await expect(startApp(adapter, { imports, providers: [Session] })).rejects.toThrow(
      'Session.login is a GraphQL operation',
    );
  });

  describeWithRedis('with Redis', () => {
    it('counts the failures of all processes, and none of their successes', async () => {
      const client = connect(await startRedis());
      const startMember = () => start(adapter, { store: redisStore(client, { prefix: 'test' }) });
      const [one, other] = [await startMember(), await startMember()];
      for (const path of ['window', 'bucket']) {
        expect(await one.inTurn(path, [200, 200, 401])).toEqual([200, 200, 401]);
        expect(await other.inTurn(path, [200, 200, 401, 200])).toEqual([200, 200, 401, 429]);
      }
    });
  });
});

it.each([
  [{ by: 'user' }, 'count "failures" runs before guards, where there is no user yet'],
  [{ count: 'errors' }, 'count is "errors"; use "requests" or "failures"'],
])('refuses %j as the app starts', async (changes, message) => {
  const resilience = { routeLimit: { ...FAILURES, ...changes } };
  await expect(startContext({ controllers: [Logins], resilience })).rejects.toThrow(message);
});
