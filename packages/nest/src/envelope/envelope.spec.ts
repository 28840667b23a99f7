import { describe, expect, it } from '@jest/globals';
import {
  BadRequestException,
  Catch,
  Controller,
  ForbiddenException,
  Get,
  HttpException,
  InternalServerErrorException,
  NotFoundException,
  Post,
  ServiceUnavailableException,
} from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { refused } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import {
  ApplicationException,
  BulkheadFullException,
  BusinessException,
  CircuitBreaker,
  CircuitOpenException,
  currentRequestId,
  DomainException,
  GlobalExceptionFilter,
  InfrastructureException,
  ProgrammingException,
  RateLimitedException,
  Retry,
  SystemException,
  TimeoutException,
  UpstreamException,
} from '../../../module/src/index.js';

let thrown;

@Controller()
class Routes {
  @Get('throw') fail() {
    throw thrown;
  }
  @Post('id') id() {
    return { id: currentRequestId() };
  }
  @Get('guarded')
  @Retry({ delay: 0 })
  @CircuitBreaker({ consecutiveFailures: 3, openFor: '5s' })
  async guarded() {
    throw new InfrastructureException('STOCK_DOWN', 'No stock figure', { cause: refused() });
  }
}

const upstream = (status) => UpstreamException.fromResponse(new Response(null, { status }));
const UNAVAILABLE = 'The service is temporarily unavailable';
const INTERNAL = [500, 'INTERNAL_ERROR', 'Internal server error'];
const UUID = /^[\da-f-]{36}$/;

const TABLE = [
  [
    new ApplicationException('ORDER_NOT_FOUND', 'Order 7 does not exist', { status: 404 }),
    404,
    'ORDER_NOT_FOUND',
    'Order 7 does not exist',
  ],
  [
    new DomainException('OUT_OF_STOCK', 'Only 2 left', { details: { left: 2 } }),
    422,
    'OUT_OF_STOCK',
    'Only 2 left',
    { left: 2 },
  ],
  [new NotFoundException(), 404, 'NOT_FOUND', 'Not Found'],
  [new ForbiddenException('Not yours'), 403, 'FORBIDDEN', 'Not yours'],
  [
    new BadRequestException({ code: 'BAD_COUPON', message: 'Expired', coupon: 'X' }),
    400,
    'BAD_COUPON',
    'Expired',
    { coupon: 'X' },
  ],
  [Object.assign(new ForbiddenException('No'), { errorCode: 'BANNED' }), 403, 'BANNED', 'No'],
  [
    new BadRequestException(Object.assign(new Error('secret'), { config: 'secret' })),
    400,
    'BAD_REQUEST',
    'Bad Request',
  ],
  [new RateLimitedException(), 429, 'RATE_LIMITED', 'Too many requests'],
  [new CircuitOpenException(), 503, 'CIRCUIT_OPEN', UNAVAILABLE],
  [new BulkheadFullException(), 503, 'SERVICE_BUSY', 'The service is busy'],
  [new TimeoutException(), 504, 'TIMEOUT', 'The request timed out'],
  [new DOMException('secret', 'TimeoutError'), 504, 'TIMEOUT', 'The request timed out'],
  [refused(), 503, 'SERVICE_UNAVAILABLE', UNAVAILABLE],
  [upstream(429), 503, 'SERVICE_UNAVAILABLE', UNAVAILABLE],
  [upstream(504), 503, 'SERVICE_UNAVAILABLE', UNAVAILABLE],
  [upstream(404), 502, 'UPSTREAM_ERROR', 'A service that this request depends on failed'],
  [
    Object.assign(new Error('secret'), { statusCode: 401 }),
    502,
    'UPSTREAM_ERROR',
    'A service that this request depends on failed',
  ],
  [
    new SystemException('MAIL_DOWN', 'secret', {
      status: 503,
      publicMessage: 'Mail is late',
      details: 'secret',
    }),
    503,
    'MAIL_DOWN',
    'Mail is late',
  ],
  [
    new SystemException('PAYMENT_FAILED', 'secret', { cause: new TimeoutException() }),
    500,
    'PAYMENT_FAILED',
    'Internal server error',
  ],
  [new ServiceUnavailableException('secret'), 503, 'SERVICE_UNAVAILABLE', UNAVAILABLE],
  [new InternalServerErrorException('secret'), ...INTERNAL],
  [new BusinessException('X', 'secret', { status: 200 }), ...INTERNAL],
  [new BusinessException('X', 'secret', { status: 503 }), ...INTERNAL],
  [new SystemException('X', 'secret', { status: 404 }), ...INTERNAL],
  [new HttpException('secret', Number.NaN), ...INTERNAL],
  [new ProgrammingException('secret'), ...INTERNAL],
  [new TypeError('secret'), ...INTERNAL],
  ['secret', ...INTERNAL],
];

describe.each(ADAPTERS)('on %s', (adapter) => {
  const start = (options = {}) => startApp(adapter, { controllers: [Routes], ...options });

  it('answers each failure as the table says, and logs each 5xx once', async () => {
    const { get, logs } = await start();
    for (const [error, status, code, message, details] of TABLE) {
      thrown = error;
      const answer = await get('/throw');
      const request_id = answer.headers.get('x-request-id');
      const timestamp = expect.stringMatching(/^\d{4}-.*Z$/);
      expect([answer.status, answer.body]).toEqual([
        status,
        { error: { code, message, details, request_id, timestamp } },
      ]);
      expect([logs.errors.splice(0).length, logs.debugs.splice(0).length]).toEqual(
        status >= 500 ? [1, 0] : [0, 1],
      );
    }
  });

  it('logs the stack, the causes and the context under the request id', async () => {
    const { get, logs } = await start();
    const { body } = await get('/guarded?token=secret');
    const [[entry]] = logs.errors;
    expect(entry).toMatchObject({
      request_id: body.error.request_id,
      error: { name: 'InfrastructureException', message: 'No stock figure' },
      causes: [{ code: 'ECONNREFUSED' }],
      operation: 'Routes.guarded',
      attempts: 3,
    });
    expect(entry.stack).toMatch(
      /No stock figure\n\s+at .*envelope\.spec.*Caused by: Error: connect ECONNREFUSED/s,
    );
    expect(JSON.stringify(logs.errors)).not.toContain('secret');
  });

  it('rounds Retry-After up to whole seconds', async () => {
    const { get } = await start();
    for (const [retryAfter, header] of [
      [3_000, '3'],
      [2_001, '3'],
      [0, '1'],
    ]) {
      thrown = new CircuitOpenException(undefined, undefined, { retryAfter });
      expect((await get('/throw')).headers.get('retry-after')).toBe(header);
    }
  });

  it('keeps a sane request id, past the body parser, and replaces any other', async () => {
    const { get } = await start();
    const idFor = async (offered) => {
      const headers = { 'content-type': 'application/json', 'x-request-id': offered };
      const answer = await get('/id', {
        method: 'POST',
        headers,
        body: JSON.stringify({ padding: 'x'.repeat(90_000) }),
      });
      expect(answer.headers.get('x-request-id')).toBe(answer.body.id);
      return answer.body.id;
    };
    expect(await idFor('Root=1-67891233-abcdef')).toBe('Root=1-67891233-abcdef');
    for (const offered of ['x'.repeat(10_000), '"><script>', 'a b', ''])
      expect(await idFor(offered)).toMatch(UUID);
  });

  it("leaves X to the app's own @Catch(X) filter, and takes the rest", async () => {
    @Catch(DomainException)
    class OwnFilter {
      catch(_error, host) {
        host.switchToHttp().getResponse().status(418).send('own');
      }
    }
    const { get } = await start({ providers: [{ provide: APP_FILTER, useClass: OwnFilter }] });
    thrown = new DomainException('X', 'x');
    expect((await get('/throw')).text).toBe('own');
    thrown = new BusinessException('Y', 'y');
    expect((await get('/throw')).body.error.code).toBe('Y');
  });

  it('works as a plain filter, without the module', async () => {
    const { get, logs } = await start({
      resilience: false,
      setUp: (app) => app.useGlobalFilters(new GlobalExceptionFilter()),
    });
    thrown = new TypeError('x');
    const { body, headers } = await get('/throw');
    expect(body.error).toMatchObject({ code: 'INTERNAL_ERROR', request_id: expect.stringMatching(UUID) });
    expect([headers.get('x-request-id'), logs.errors.length]).toEqual([body.error.request_id, 1]);
  });

  it('leaves errors to Nest with filter: false', async () => {
    const { get } = await start({ resilience: { errors: { filter: false } } });
    thrown = new NotFoundException();
    expect((await get('/throw')).body).toEqual({ message: 'Not Found', statusCode: 404 });
  });
});
