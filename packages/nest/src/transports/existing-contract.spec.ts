import fastifyRateLimit from '@fastify/rate-limit';
import { describe, expect, it } from '@jest/globals';
import * as nest from '@nestjs/common';
import {
  Body,
  Catch,
  Controller,
  Get,
  HttpException,
  Param,
  ParseIntPipe,
  Post,
  UseFilters,
  UseGuards,
  ValidationPipe,
} from '@nestjs/common';
import { APP_FILTER, HttpAdapterHost } from '@nestjs/core';
import { IsEmail } from 'class-validator';
import { expressjwt } from 'express-jwt';
import { z } from 'zod';
import { hang, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { requireBesideNest } from '../../../../libs/test-kit/src/require-beside-nest.js';
import {
  AppException,
  ApplicationException,
  DomainException,
  InfrastructureException,
  RateLimit,
  SystemException,
  Timeout,
} from '../../../module/src/index.js';

class SignUp {
  @IsEmail() email: string;
}
class OutOfStock extends DomainException {}

const NESTS = {
  plain: () => new nest.NotFoundException(),
  worded: () => new nest.ForbiddenException('Not yours', { description: 'Owner only' }),
  text: () => new HttpException('Teapot', 418),
  fields: () => new nest.UnprocessableEntityException({ status: 422, errors: { email: 'taken' } }),
  oauth: () => new nest.BadRequestException({ error: 'invalid_grant' }),
  list: () => new nest.BadRequestException(['a is missing', 'b is missing']),
  array: () => new HttpException([1, 2], 409),
  coded: () => new HttpException('Gone', 410, { errorCode: 'OLD' }),
  server: () => new nest.ServiceUnavailableException('Back at noon'),
};
const OURS = {
  missing: () => new ApplicationException('NO_ORDER', 'No such order', { status: 404, details: { id: 7 } }),
  own: () => new OutOfStock('OUT_OF_STOCK', 'Sold out'),
  secret: () => new InfrastructureException('DB_DOWN', 'host db-seven refused', { retryAfter: '5s' }),
  bug: () => new TypeError('host db-seven'),
};

const refuse = { canActivate: () => Promise.reject(OURS.missing()) };

@Controller()
class Routes {
  @Get('throw/:name') fail(@Param('name') name) {
    throw { ...NESTS, ...OURS }[name]();
  }
  @Get('items/:id') item(@Param('id', ParseIntPipe) id) {
    return id;
  }
  @Post('users') signUp(@Body(new ValidationPipe()) _body: SignUp) {}
  @Get('limited') @RateLimit({ limit: 1, per: '1m', by: 'ip' }) limited() {}
  @Get('slow') @Timeout(10) slow() {
    return hang();
  }
  @Get('guarded') @UseGuards(refuse) guarded() {}
}

/** The kind of filter that most apps have. */
@Catch()
class CatchAll {
  constructor(readonly adapterHost: HttpAdapterHost) {}
  catch(exception, host) {
    const isKnown = exception instanceof HttpException;
    const body = {
      message: isKnown ? exception.message : 'Unknown',
      code: exception instanceof AppException ? exception.code : undefined,
      isOutOfStock: exception instanceof OutOfStock,
    };
    this.adapterHost.httpAdapter.reply(host.getArgByIndex(1), body, isKnown ? exception.getStatus() : 500);
  }
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  const start = (resilience, others = {}) =>
    startApp(adapter, { controllers: [Routes], resilience, ...others });

  it("format 'nest' answers HttpExceptions and router errors as an app without us does", async () => {
    const setUp = (app) => app.setGlobalPrefix('api');
    const [plain, ours] = [
      await start(false, { setUp }),
      await start({ errors: { format: 'nest' } }, { setUp }),
    ];
    const paths = [
      ...Object.keys(NESTS).map((name) => `throw/${name}`),
      'nowhere?q=1',
      'items/x',
      'items/%zz',
      `items/${'1'.repeat(200)}x`,
    ];
    const answersOf = async ({ get, post }) =>
      (
        await Promise.all([
          ...paths.map((path) => get(`/api/${path}`)),
          get('/outside'),
          post('/api/users', { email: 'x' }),
          post('/api/users', '{"cut":'),
          post('/api/users', { email: 'x'.repeat(2_000_000) }).catch(() => ({ status: 413 })),
        ])
      ).map(({ status, text }) => [status, status === 413 && adapter === 'fastify' ? '' : text]);
    const expected = await answersOf(plain);
    expect(await answersOf(ours)).toEqual(expected);
    expect(expected.filter(([status]) => status < 400)).toEqual([]);
  });

  it("format 'nest' gives anything else Nest's shape, and keeps the request id, the log and onError", async () => {
    const alerts = [];
    const { get, logs } = await start({
      errors: { format: 'nest', onError: ({ code }) => alerts.push(code) },
    });
    const [missing, bug, server] = [
      await get('/throw/missing'),
      await get('/throw/bug'),
      await get('/throw/server'),
    ];
    expect(missing.body).toEqual({
      statusCode: 404,
      message: 'No such order',
      error: 'Not Found',
      code: 'NO_ORDER',
      details: { id: 7 },
      request_id: missing.headers.get('x-request-id'),
    });
    expect(bug.body).toMatchObject({
      statusCode: 500,
      message: 'Internal server error',
      code: 'INTERNAL_ERROR',
    });
    expect([alerts, logs.errors.length, server.headers.has('x-request-id')]).toEqual([
      ['INTERNAL_ERROR', 'SERVICE_UNAVAILABLE'],
      2,
      true,
    ]);
  });

  it('a format function gets a safe answer, the exception and the request', async () => {
    const format = (answer, { exception, request }) => ({
      ...answer,
      type: exception.name,
      language: request.headers['accept-language'],
    });
    const { status, body, headers } = await (
      await start({ errors: { format } })
    ).get('/throw/secret', { headers: { 'accept-language': 'de' } });
    expect([status, headers.get('retry-after')]).toEqual([503, '5']);
    expect(body).toEqual({
      status: 503,
      code: 'DB_DOWN',
      message: 'The service is temporarily unavailable',
      requestId: headers.get('x-request-id'),
      timestamp: expect.any(String),
      type: 'InfrastructureException',
      language: 'de',
    });
  });

  it.each([() => null.body, () => undefined, async () => ({}), () => 1n])(
    'a format function that fails (%#) gives the envelope',
    async (format) => {
      const { get, logs } = await start({ errors: { format } });
      expect(await get('/throw/missing')).toMatchObject({
        status: 404,
        body: { error: { code: 'NO_ORDER' } },
      });
      expect(logs.warnings).toEqual([expect.stringContaining('errors.format failed')]);
    },
  );

  it.each([
    ['no filter', { errors: { filter: false } }, {}],
    ["the app's global catch-all", {}, { providers: [{ provide: APP_FILTER, useClass: CatchAll }] }],
    [
      "a controller's catch-all",
      {},
      { controllers: [Reflect.decorate([Controller(), UseFilters(CatchAll)], class extends Routes {})] },
    ],
  ])('keeps our statuses under %s, and logs each 5xx once', async (_, resilience, others) => {
    const { get, logs } = await start(resilience, others);
    const answers = [];
    for (const path of ['limited', 'limited', 'slow', 'throw/missing', 'guarded', 'throw/secret'])
      answers.push(await get(`/${path}`));
    expect(
      answers.map(({ status, headers, body }) => [
        status,
        headers.get('retry-after'),
        body?.code,
        body?.message,
      ]),
    ).toEqual([
      [200, null, undefined, undefined],
      [429, '60', 'RATE_LIMITED', 'Too many requests'],
      [504, null, 'TIMEOUT', 'The request timed out'],
      [404, null, 'NO_ORDER', 'No such order'],
      [404, null, 'NO_ORDER', 'No such order'],
      [503, '5', 'DB_DOWN', 'The service is temporarily unavailable'],
    ]);
    expect(logs.errors).toHaveLength(2);
  });

  it("lets a catch-all know the app's own subclass, and gives a filter for our class the exception itself", async () => {
    const caught = [];
    @Catch(SystemException)
    class OnlySystem extends CatchAll {
      catch(exception, host) {
        caught.push(exception.message);
        super.catch(exception, host);
      }
    }
    const { get } = await start(
      {},
      { providers: [CatchAll, OnlySystem].map((useClass) => ({ provide: APP_FILTER, useClass })) },
    );
    expect([
      (await get('/throw/own')).body.isOutOfStock,
      (await get('/throw/missing')).body.isOutOfStock,
    ]).toEqual([true, false]);
    await get('/throw/secret');
    expect(caught).toEqual(['host db-seven refused']);
  });

  it("answers with the status of the app's own middleware or plugin", async () => {
    const setUp = (app) =>
      adapter === 'express'
        ? app.use(expressjwt({ secret: 'secret', algorithms: ['HS256'] }))
        : app.register(fastifyRateLimit, { max: 0, timeWindow: '1m' });
    const { status, body, headers } = await (await start({}, { setUp })).get('/items/1');
    expect([status, body.error.code, headers.get('retry-after')]).toEqual(
      adapter === 'express' ? [401, 'UNAUTHORIZED', null] : [429, 'TOO_MANY_REQUESTS', '60'],
    );
  });

  it("does not pass off a dependency's status that a guard met, however bare its error", async () => {
    const auth = (await startServer()).always(401);
    const canActivate = async () => {
      throw Object.assign(new Error('Invalid API key'), { status: (await fetch(auth.url)).status });
    };
    const { get } = await start({}, { setUp: (app) => app.useGlobalGuards({ canActivate }) });
    expect(await get('/items/1')).toMatchObject({ status: 502, body: { error: { code: 'UPSTREAM_ERROR' } } });
  });

  it("reads the fields of nestjs-zod's and nestjs-i18n's pipes, and logs the field of a response that fails its schema", async () => {
    const { createZodDto, ZodSerializerDto, ZodSerializerInterceptor, ZodValidationPipe } =
      await import('nestjs-zod');
    const { I18nValidationPipe, i18nValidationMessage } = requireBesideNest('nestjs-i18n');
    const User = createZodDto(z.object({ user: z.object({ email: z.email() }) }));
    class Translated {
      @IsEmail({}, { message: i18nValidationMessage('validation.EMAIL') }) email: string;
    }
    @Controller()
    class Forms {
      @Post('zod') zod(@Body(new ZodValidationPipe(User)) _body) {}
      @Post('i18n') i18n(@Body(new I18nValidationPipe()) _body: Translated) {}
      @Get('user') @nest.UseInterceptors(ZodSerializerInterceptor) @ZodSerializerDto(User) user() {
        return { user: { email: 'canary' } };
      }
    }
    const { get, post, logs } = await start({}, { controllers: [Forms] });
    const answers = [
      await post('/zod', { user: { email: 'canary' } }),
      await post('/i18n', { email: 'canary' }),
    ];
    expect(answers.map(({ body: { error } }) => [error.code, error.details])).toEqual([
      ['VALIDATION_ERROR', [{ field: 'user.email', message: 'Invalid email address' }]],
      ['VALIDATION_ERROR', [{ field: 'email', message: 'validation.EMAIL' }]],
    ]);
    expect((await get('/user')).status).toBe(500);
    expect(JSON.stringify(logs.errors)).toContain('user.email: invalid_format');
    expect(JSON.stringify(logs.errors)).not.toContain('canary');
  });

  it("counts by a user's id under any usual name, and warns once of a user with none", async () => {
    @Controller()
    class Profiles {
      @Get() @RateLimit({ limit: 1, per: '1m', by: 'user' }) read() {}
    }
    const canActivate = (context) =>
      Boolean((context.getArgByIndex(0).user = JSON.parse(context.getArgByIndex(0).headers.user)));
    const { get, logs } = await start(
      {},
      { controllers: [Profiles], setUp: (app) => app.useGlobalGuards({ canActivate }) },
    );
    const statuses = [];
    for (const user of [
      { userId: 1 },
      { userId: 2 },
      { _id: 'c' },
      { userId: 1 },
      { name: 'a' },
      { name: 'b' },
    ])
      statuses.push((await get('/', { headers: { user: JSON.stringify(user) } })).status);
    expect([statuses, logs.warnings]).toEqual([
      [200, 200, 200, 429, 200, 429],
      [expect.stringContaining('request.user has none of')],
    ]);
  });
});
