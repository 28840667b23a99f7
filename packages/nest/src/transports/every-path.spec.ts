import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import {
  Controller,
  ForbiddenException,
  Get,
  Header,
  Module,
  NotFoundException,
  Param,
  Post,
  Req,
  Res,
  Sse,
  StreamableFile,
  UnauthorizedException,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';
import { HealthCheck, HealthCheckService, HealthIndicatorService, TerminusModule } from '@nestjs/terminus';
import fc from 'fast-check';
import { concat, ignoreElements, of, throwError, timer } from 'rxjs';
import { failureOf, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { thrownValues } from '../../../../libs/test-kit/src/thrown-values.js';
import { BusinessException, currentRequestId, SystemException } from '../../../module/src/index.js';

const raw = (message) => message.raw ?? message;
let makeThrown;

@Controller()
class Routes {
  constructor(
    readonly health: HealthCheckService,
    readonly indicators: HealthIndicatorService,
  ) {}

  @Get('items/:id') item(@Param('id') id) {
    return { id };
  }
  @Post('items') create() {}
  @Get('throw') fail() {
    throw makeThrown();
  }
  @Get('guarded') @UseGuards({ canActivate: () => false }) guarded() {}
  @Get('begun') async begun(@Res() response) {
    raw(response).write('half');
    await sleep(20);
    throw new Error('secret');
  }
  @Get('sent') sent(@Res() response) {
    response.send('whole');
    throw new Error('after');
  }
  @Get('download') @Header('cache-control', 'max-age=600') @Header('content-type', 'text/csv') download(
    @Res({ passthrough: true }) response,
  ) {
    const headers = {
      'content-disposition': 'attachment',
      'content-encoding': 'gzip',
      'content-length': '5',
      etag: '"1"',
      'set-cookie': 'a=1',
    };
    for (const [name, value] of Object.entries(headers)) response.header(name, value);
    throw new ForbiddenException();
  }
  @Get('missing-file') missingFile() {
    return new StreamableFile(createReadStream('/no/such/secret'), { type: 'image/png', length: 9 });
  }
  @Get('broken-file') brokenFile() {
    const chunks = async function* () {
      yield 'half';
      await sleep(20);
      throw new Error('disk');
    };
    return new StreamableFile(Readable.from(chunks(), { objectMode: false }));
  }
  @Sse('events') events() {
    return concat(
      of({ data: 'one' }),
      timer(20).pipe(ignoreElements()),
      throwError(() => new Error('secret')),
    );
  }
  @Sse('no-events') noEvents() {
    throw new NotFoundException('No such feed');
  }
  @Post('upload') @UseInterceptors(FileInterceptor('file', { limits: { fileSize: 100 } })) upload() {
    return { id: currentRequestId() };
  }
  @Get('slow-body') async slowBody(@Req() request) {
    return text(raw(request));
  }
  @Get('health') @HealthCheck() check() {
    return this.health.check([
      () => this.indicators.check('db').down({ message: 'No route' }),
      () => this.indicators.check('cache').up(),
    ]);
  }
}

@Module({ imports: [TerminusModule.forRoot({ logger: false })], controllers: [Routes] })
class AppModule {
  configure(consumer) {
    const authenticate = (request, _response, next) => {
      if (request.headers['x-anonymous']) throw new UnauthorizedException();
      next();
    };
    consumer.apply(authenticate).forRoutes(Routes);
  }
}

function expectEnvelope({ status, body, headers }, expectedStatus, code) {
  expect([status, headers.get('content-type')]).toEqual([expectedStatus, 'application/json; charset=utf-8']);
  expect(body).toEqual({
    error: expect.objectContaining({
      code,
      message: expect.any(String),
      request_id: headers.get('x-request-id'),
      timestamp: expect.any(String),
    }),
  });
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  const start = (setUp) => startApp(adapter, { imports: [AppModule], setUp });

  it("answers the parser's and the router's errors, with no echo and no server fault", async () => {
    const { get, post, logs } = await start();
    const answers = [
      [await post('/items', { padding: 'x'.repeat(2_000_000) }), 413, 'PAYLOAD_TOO_LARGE'],
      [await post('/items', '{"password": "secret"'), 400, 'BAD_REQUEST'],
      [await post('/items', '{"password": secret}'), 400, 'BAD_REQUEST'],
      [await get('/items/%FF?token=secret'), 400, 'BAD_REQUEST'],
      [await get('/nowhere?token=secret'), 404, 'NOT_FOUND'],
      [await get('/guarded'), 403, 'FORBIDDEN'],
    ];
    for (const [answer, status, code] of answers) expectEnvelope(answer, status, code);
    expect(JSON.stringify([answers, logs.debugs])).not.toContain('secret');
    expect([logs.errors, logs.debugs.length]).toEqual([[], 6]);
  });

  it("answers a path parameter beyond the router's limit", async () => {
    const { get } = await start();
    const answer = await get(`/items/${'x'.repeat(500)}`);
    expect((await get(`/items/1?q=${'%41'.repeat(100)}`)).status).toBe(200);
    if (adapter === 'express') expect(answer.status).toBe(200);
    else expectEnvelope(answer, answer.status, expect.stringMatching(/NOT_FOUND|URI_TOO_LONG/));
  });

  it('answers an unknown path outside the global prefix', async () => {
    const { get } = await start((app) => app.setGlobalPrefix('api'));
    for (const path of ['/elsewhere?token=secret', '/api/nowhere']) {
      const answer = await get(path);
      expectEnvelope(answer, 404, 'NOT_FOUND');
      expect(answer.text).not.toContain('secret');
    }
    expect((await get('/api/items/1')).status).toBe(200);
  });

  it("answers middleware's 401, with the CORS headers", async () => {
    const { get } = await start((app) => app.enableCors({ origin: 'https://shop.example' }));
    makeThrown = () => new Error('x');
    for (const [headers, status, code] of [
      [{ 'x-anonymous': '1' }, 401, 'UNAUTHORIZED'],
      [{}, 500, 'INTERNAL_ERROR'],
    ]) {
      const answer = await get('/throw', { headers: { origin: 'https://shop.example', ...headers } });
      expectEnvelope(answer, status, code);
      expect(answer.headers.get('access-control-allow-origin')).toBe('https://shop.example');
    }
  });

  it('cuts the connection when the handler writes and then throws, and lives on', async () => {
    const { get, logs } = await start();
    for (const path of ['/begun', '/broken-file'])
      expect((await failureOf(get(path))).message).toBe('terminated');
    expect((await get('/sent')).text).toBe('whole');
    expect(logs.errors.map(([{ error }]) => error.message)).toEqual(['secret', 'disk', 'after']);
  });

  it('drops the headers of the answer that was lost, and keeps cookies', async () => {
    const answer = await (await start()).get('/download');
    expectEnvelope(answer, 403, 'FORBIDDEN');
    const names = ['cache-control', 'content-disposition', 'content-encoding', 'set-cookie'];
    expect(names.map((name) => answer.headers.get(name))).toEqual([null, null, null, 'a=1']);
    expect(answer.headers.get('etag')).not.toBe('"1"');
  });

  it('answers HEAD with the status and the id, and no body', async () => {
    const answer = await (await start()).get('/guarded', { method: 'HEAD' });
    expect([answer.status, answer.text, answer.headers.has('x-request-id')]).toEqual([403, '', true]);
  });

  it('answers a file that cannot be opened', async () => {
    const { get, logs } = await start();
    const answer = await get('/missing-file');
    expectEnvelope(answer, 500, 'INTERNAL_ERROR');
    expect([answer.text.includes('secret'), logs.errors.length]).toEqual([false, 1]);
  });

  it('ends server-sent events with an error event that holds the envelope', async () => {
    const { get, logs } = await start();
    const { text: events, headers } = await get('/events');
    const [, data] = /data: one\n.*event: error\n.*data: (.*)\n\n/s.exec(events);
    expect(JSON.parse(data).error).toMatchObject({
      code: 'INTERNAL_ERROR',
      request_id: headers.get('x-request-id'),
    });
    expect([events.includes('secret'), logs.errors.length]).toEqual([false, 1]);
    expect((await get('/no-events')).text).toMatch(/"code":"NOT_FOUND","message":"No such feed"/);
  });

  it('logs a failure that a hang-up caused at debug level', async () => {
    const { app, url, logs } = await start();
    const arrival = once(app.getHttpServer(), 'request');
    const socket = connect(new URL(url).port, '127.0.0.1');
    socket.write('GET /slow-body HTTP/1.1\r\nhost: x\r\ncontent-length: 100\r\n\r\nhalf');
    await arrival;
    await sleep(100);
    socket.destroy();
    await until(() => logs.debugs.length + logs.errors.length > 0);
    expect(logs.errors).toEqual([]);
  });

  it("passes Terminus's report through", async () => {
    const { status, body } = await (await start()).get('/health');
    const [db, cache] = [{ status: 'down', message: 'No route' }, { status: 'up' }];
    expect([status, body]).toEqual([
      503,
      { status: 'error', info: { cache }, error: { db }, details: { db, cache } },
    ]);
  });

  it.each([
    ['null', () => null, 500],
    [
      'a getter that throws',
      () => Object.defineProperty(new Error('x'), 'message', { get: () => JSON.parse('{') }),
      500,
    ],
    ['a cause that loops', (error = new Error('x')) => Object.assign(error, { cause: error }), 500],
    [
      'a BigInt in details',
      () => new BusinessException('X', 'x', { details: { id: 2n ** 64n } }),
      400,
      { id: '18446744073709551616' },
    ],
    [
      'an error in details',
      () =>
        new BusinessException('X', 'x', {
          details: { a: 1, why: Object.assign(new Error('x'), { key: 'secret' }) },
        }),
      400,
      { a: 1 },
    ],
  ])('answers %s', async (...[, make, status, details]) => {
    makeThrown = make;
    const answer = await (await start()).get('/throw');
    expectEnvelope(answer, status, expect.any(String));
    expect(answer.body.error.details).toEqual(details);
  });

  it('answers anything at all with a valid envelope', async () => {
    const { get, logs } = await start();
    const bases = [
      () => new Error('x'),
      () => ({}),
      () => new BusinessException('X', 'x'),
      () => new SystemException('X', 'x'),
      () => new NotFoundException(),
    ];
    const property = fc.asyncProperty(thrownValues(bases), async (make) => {
      makeThrown = make;
      const answer = await get('/throw', { signal: AbortSignal.timeout(5_000) });
      expectEnvelope(answer, answer.status, expect.any(String));
      expect(answer.status).toBeGreaterThanOrEqual(300);
      expect(logs.errors.splice(0)).toHaveLength(answer.status >= 500 ? 1 : 0);
    });
    await fc.assert(property, { seed: 6, numRuns: 300, endOnFailure: true });
  });
});

it('answers an upload that is too large, and keeps the request id past multer', async () => {
  const { get } = await startApp('express', { imports: [AppModule] });
  const upload = (size) => {
    const body = new FormData();
    body.set('file', new Blob(['x'.repeat(size)]), 'a.txt');
    return get('/upload', { method: 'POST', body, headers: { 'x-request-id': 'upload-1' } });
  };
  expectEnvelope(await upload(1_000), 413, 'PAYLOAD_TOO_LARGE');
  expect((await upload(10)).body).toEqual({ id: 'upload-1' });
});
