import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, UnauthorizedException } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { failureOf } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import { Fallback, Priority, RateLimit } from '../../../module/src/index.js';
import { callerKey } from './caller-key.js';

const per = '1m';

class Authentication {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    const { user } = request.query;
    if (user === 'wrong') throw new UnauthorizedException();
    request.user = user && { sub: user };
    return true;
  }
}

@Controller()
class Routes {
  @Get('ip') @RateLimit({ limit: 5, per, by: 'ip' }) ip() {}
  @RateLimit({ limit: 1, per, by: 'user' }) @Get('user') user() {}
  @Get('endpoint') @RateLimit({ limit: 2, per, by: 'endpoint' }) endpoint() {}
  @Get('tenant') @RateLimit({ limit: 1, per, by: (request) => request.query.tenant }) tenant() {}
  @Get('stacked')
  @RateLimit({ limit: 3, per, by: 'endpoint' })
  @RateLimit({ limit: 1, per, by: 'user' })
  stacked() {}
  @Get('a') @RateLimit({ name: 'search', by: 'ip' }) a() {}
  @Get('b') @RateLimit({ name: 'search', by: 'ip' }) b() {}
  @Get('paced') paced() {
    return this.callOut();
  }
  @RateLimit({ limit: 1, per }) async callOut() {}
}

@Controller('class')
@RateLimit({ limit: 1, per, by: 'ip' })
class Limited {
  @Get('a') a() {}
  @Get('b') b() {}
  @Get('free') @RateLimit(false) free() {}
  @Get('own') @RateLimit(false) @RateLimit({ limit: 3, per, by: 'ip' }) own() {}
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  async function start({ trustProxy, ...options } = {}) {
    const app = await startApp(adapter, {
      trustProxy,
      controllers: [Routes, Limited],
      providers: [{ provide: APP_GUARD, useClass: Authentication }],
      resilience: { policies: { search: { rateLimit: { limit: 2, per } } }, ...options },
    });
    const statuses = async (...requests) => {
      const seen = [];
      for (const request of requests) seen.push((await app.get(...[request].flat())).status);
      return seen;
    };
    return { ...app, statuses };
  }
  const from = (address) => ['/ip', { headers: { 'x-forwarded-for': address } }];
  const FIVE_THEN_REFUSED = [200, 200, 200, 200, 200, 429];

  it('tells the allowance in headers, and refuses with 429 and Retry-After', async () => {
    const { get } = await start();
    const seen = [];
    for (let count = 0; count < 3; count++) {
      const { status, headers, body } = await get('/endpoint');
      const [limit, remaining, reset] = ['limit', 'remaining', 'reset'].map((name) =>
        Number(headers.get(`x-ratelimit-${name}`)),
      );
      seen.push([
        status,
        limit,
        remaining,
        reset > 50 && reset <= 60,
        Number(headers.get('retry-after')) > 50,
        body?.error.code,
      ]);
    }
    expect(seen).toEqual([
      [200, 2, 1, true, false, undefined],
      [200, 2, 0, true, false, undefined],
      [429, 2, 0, true, true, 'RATE_LIMITED'],
    ]);
  });

  it('counts six addresses in one IPv6 /64 as one', async () => {
    const { statuses } = await start({ trustProxy: true });
    expect(await statuses(...[1, 2, 3, 4, 5, 6].map((host) => from(`2001:db8:0:1::${host}`)))).toEqual(
      FIVE_THEN_REFUSED,
    );
    expect(await statuses(from('2001:db8:0:2::1'))).toEqual([200]);
  });

  it('ignores a forged X-Forwarded-For with trust-proxy off', async () => {
    const { statuses } = await start();
    expect(await statuses(...[1, 2, 3, 4, 5, 6].map((host) => from(`192.0.2.${host}`)))).toEqual(
      FIVE_THEN_REFUSED,
    );
  });

  it("counts by address before the app's guards, so failed logins count", async () => {
    expect(await (await start()).statuses(...Array(6).fill('/ip?user=wrong'))).toEqual([
      401, 401, 401, 401, 401, 429,
    ]);
  });

  it.each(['/user?user=', '/tenant?tenant='])(
    'counts %s per key, and an empty one by an address that no key can pose as',
    async (path) => {
      const { statuses } = await start();
      expect(
        await statuses(
          `${path}a`,
          `${path}b`,
          `${path}a`,
          `${path}ip:127.0.0.1`,
          `${path}127.0.0.1`,
          path,
          path,
        ),
      ).toEqual([200, 200, 429, 200, 200, 200, 429]);
    },
  );

  it("does not spend a stacked limit's allowance on a refusal", async () => {
    const { statuses } = await start();
    expect(
      await statuses(...['a', 'a', 'a', 'a', 'b', 'c', 'd'].map((user) => `/stacked?user=${user}`)),
    ).toEqual([200, 429, 429, 429, 200, 200, 429]);
  });

  it('shares a named limit between routes', async () => {
    expect(await (await start()).statuses('/a', '/b', '/a')).toEqual([200, 200, 429]);
  });

  it("counts a class's limit and the app-wide one per route, unless the route is exempt", async () => {
    const { statuses } = await start({ routeLimit: { limit: 2, per, by: 'ip' } });
    expect(await statuses('/class/a', '/class/b', '/class/a')).toEqual([200, 200, 429]);
    expect(await statuses('/ip', '/ip', '/ip', '/endpoint')).toEqual([200, 200, 429, 200]);
    expect(await statuses(...Array(4).fill('/class/free'), ...Array(4).fill('/class/own'))).toEqual([
      200, 200, 200, 200, 200, 200, 200, 429,
    ]);
  });

  it('answers a refusal on a service method with 503', async () => {
    const { get } = await start();
    await get('/paced');
    expect(await get('/paced')).toMatchObject({ status: 503, body: { error: { code: 'SERVICE_BUSY' } } });
  });

  it('limits a GraphQL query, counting each alias', async () => {
    @Resolver()
    class Search {
      @Query(() => String, { nullable: true }) @RateLimit({ limit: 2, per, by: 'user' }) search() {
        return 'found';
      }
    }
    const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true })];
    const { body } = await (
      await startApp(adapter, { imports, providers: [Search] })
    ).post('/graphql', { query: '{ a: search b: search c: search }' });
    expect(body).toMatchObject({
      data: { a: 'found', b: 'found', c: null },
      errors: [{ extensions: { code: 'RATE_LIMITED' } }],
    });
  });
});

it.each([
  ['192.0.2.1', '::ffff:192.0.2.1', '::FFFF:c000:201', '192.0.2.1:5000'],
  ['2001:db8::1', '2001:0DB8:0:0:ffff::2', '[2001:db8::3]:443'],
])('takes %s in all its spellings for one caller', (...spellings) => {
  expect(new Set(spellings.map((ip) => callerKey('ip', { ip }, 'test'))).size).toBe(1);
});

it('paces a service method per key, under stacked limits', async () => {
  class Mailer {
    @RateLimit({ limit: 1, per, key: (to) => to }) @RateLimit({ limit: 2, per: '1h' }) async send(to) {
      return to;
    }
  }
  const mailer = (await startContext({ providers: [Mailer] })).app.get(Mailer);
  const outcomes = [];
  for (const to of ['a', 'a', 'b', 'c']) outcomes.push(await mailer.send(to).catch(({ code }) => code));
  expect(outcomes).toEqual(['a', 'SERVICE_BUSY', 'b', 'SERVICE_BUSY']);
});

it.each([
  [RateLimit({ limit: 1, per }), Get(), '@RateLimit on Wrong.run: by is missing'],
  [
    RateLimit({ limit: 1, per, by: 'ip' }),
    () => undefined,
    '@RateLimit on Wrong.run: this is not an HTTP route',
  ],
  [RateLimit({ limit: 1, by: 'ip' }), Get(), 'per is missing'],
  [RateLimit({ limit: 1, per, by: 'address' }), Get(), 'by is "address"; use "ip", "user"'],
  [RateLimit({ limit: 1, per, by: 'ip', burst: 5 }), Get(), "add algorithm: 'token-bucket'"],
  [Priority('urgent'), Get(), '@Priority on Wrong.run: the argument is "urgent"'],
  [Fallback({ stale: {} }), Get(), 'stale.key is missing; use a function of the arguments'],
])('does not start with a wrong decorator (%#)', async (decorator, route, message) => {
  @Controller()
  class Wrong {
    @decorator @route async run() {}
  }
  expect((await failureOf(startContext({ controllers: [Wrong] }))).message).toContain(message);
});
