import { request } from 'node:http';
import { Readable } from 'node:stream';
import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  NotFoundException,
  Post,
  RequestTimeoutException,
  Res,
  StreamableFile,
  UploadedFile,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { FileInterceptor } from '@nestjs/platform-express';
import { Exclude } from 'class-transformer';
import { IsInt } from 'class-validator';
import { map, timeout } from 'rxjs';
import { gate, sleep, startServer, until } from '../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../libs/test-kit/src/nest-app.js';
import {
  currentCall,
  IdempotencyRecords,
  Idempotent,
  ResilienceService,
  Retry,
  Timeout,
} from '../../module/src/index.js';

class Order {
  @IsInt() cents;
}
class Receipt {
  id = 1;
  @Exclude() secret = 's3cr3t';
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  let bank, behave, runs;
  const charge = () => fetch(bank.url, { method: 'POST' }).then((answer) => answer.json());
  beforeEach(async () => {
    [bank, runs] = [await startServer(), 0];
    behave = () => charge().then(() => new Receipt());
  });
  const run = async (...args) => (runs++, behave(...args));

  @Controller()
  class Orders {
    @Post(['orders', 'orders/:id']) @Idempotent() create(@Body() body, @Res({ passthrough: true }) response) {
      return run(body, response);
    }
    @Post('valid') @Idempotent({ required: true }) valid(
      @Body(new ValidationPipe({ expectedType: Order })) _order,
    ) {
      return run();
    }
    @Post('slow') @Idempotent() @Timeout(50) async slow() {
      return run();
    }
    @Post('hurried')
    @Idempotent()
    @UseInterceptors({
      intercept: (_, next) =>
        next.handle().pipe(timeout({ first: 50, with: () => Promise.reject(new RequestTimeoutException()) })),
    })
    async hurried() {
      return run();
    }
    @Post('safe') @Retry({ idempotent: true, maxAttempts: 1 }) @Idempotent() async safe() {
      return run();
    }
    @Post('own') @Idempotent() own(@Res() response) {
      setTimeout(() => void run().then(() => response.status(202).send('accepted')), 20);
    }
    @Post('hook') @Idempotent({ key: ({ body }) => body.event, fingerprint: () => 0 }) hook() {
      return run();
    }
    @Post('upload')
    @Idempotent()
    @UseInterceptors(...(adapter === 'express' ? [FileInterceptor('file')] : []))
    upload(@UploadedFile() file) {
      return run(file);
    }
  }

  async function start(resilience, setUp) {
    const alerts = [];
    const signIn = (context) => {
      const incoming = context.switchToHttp().getRequest();
      incoming.user = incoming.headers.user ? { id: incoming.headers.user } : undefined;
      return true;
    };
    const started = await startApp(adapter, {
      setUp,
      resilience: {
        idempotency: { volatile: true },
        errors: { onError: (report) => alerts.push(report) },
        ...resilience,
      },
      controllers: [Orders],
      providers: [
        { provide: APP_GUARD, useValue: { canActivate: signIn } },
        {
          provide: APP_INTERCEPTOR,
          useValue: {
            intercept: (_, next) =>
              next.handle().pipe(map((data) => (data instanceof StreamableFile ? data : { data }))),
          },
        },
        { provide: APP_INTERCEPTOR, useClass: ClassSerializerInterceptor },
      ],
    });
    const send = (path, { key = 'k', user = 'ann', body = {}, ...init } = {}) =>
      started.get(path, {
        method: 'POST',
        headers: {
          user,
          ...(key !== null && { 'idempotency-key': key }),
          ...(!(body instanceof FormData) && { 'content-type': 'application/json' }),
        },
        body: body instanceof FormData ? body : JSON.stringify(body),
        ...init,
      });
    /** Once the first request's work has ended. */
    const repeat = async (...args) => {
      let answer;
      await until(async () => (answer = await send(...args)).body?.error?.code !== 'IDEMPOTENCY_KEY_IN_USE');
      return answer;
    };
    return { ...started, send, repeat, alerts };
  }

  const brief = ({ status, body, headers }) => [
    status,
    body?.error?.code ?? body,
    headers.get('idempotent-replayed'),
  ];
  const RECEIPT = { data: { id: 1 } };

  it('runs once, and replays what the client was sent, without its cookies', async () => {
    const { send, app } = await start();
    const outcomes = [];
    app.get(ResilienceService).events$.subscribe(({ type, outcome }) => outcomes.push(outcome ?? type));
    behave = (_, response) => {
      response.header('set-cookie', 'session=1').header('location', '/orders/1');
      return charge().then(() => new Receipt());
    };
    const first = await send('/orders?a=1&b=2', { body: { cents: 5, card: 'x' } });
    const second = await send('/orders?b=2&a=1', { key: '"k"', body: { card: 'x', cents: 5 } });
    expect([brief(first), brief(second), bank.calls, outcomes]).toEqual([
      [201, RECEIPT, null],
      [201, RECEIPT, 'true'],
      1,
      ['replayed'],
    ]);
    const headers = ['location', 'content-type', 'set-cookie'].map((name) => second.headers.get(name));
    expect(headers).toEqual(['/orders/1', first.headers.get('content-type'), null]);
  });

  it('keeps users and routes apart, and runs a request with no key each time', async () => {
    const { send } = await start();
    for (const [path, options] of [
      ['/orders'],
      ['/orders', { user: 'bob' }],
      ['/safe'],
      ['/orders', { key: null }],
      ['/orders', { key: null }],
    ])
      expect(brief(await send(path, options))).toEqual([201, RECEIPT, null]);
    expect(bank.calls).toBe(5);
  });

  it('asks for scope when there is no user', async () => {
    const { send, alerts } = await start();
    expect([(await send('/orders', { user: '' })).status, alerts[0].error.message, runs]).toEqual([
      500,
      expect.stringContaining('set scope'),
      0,
    ]);
  });

  it('answers 409 while the first is running, and 422 to another request', async () => {
    const [{ send }, slow] = [await start(), gate()];
    behave = () => slow.promise;
    const first = send('/orders/1');
    await until(() => runs === 1);
    const second = await send('/orders/1');
    slow.open('done');
    await first;
    expect([brief(second), second.headers.get('retry-after')]).toEqual([
      [409, 'IDEMPOTENCY_KEY_IN_USE', null],
      '1',
    ]);
    for (const other of [await send('/orders/2'), await send('/orders/1', { body: { more: 1 } })])
      expect(brief(other)).toEqual([422, 'IDEMPOTENCY_KEY_REUSED', null]);
  });

  it.each([
    ['a business 4xx', () => Promise.reject(new NotFoundException()), 404, null],
    ['a failure after a write', () => charge().then(() => fetch('http://127.0.0.1:2')), 503, 'false'],
    [
      'a failure beside a write',
      () => Promise.all([fetch('http://127.0.0.1:2'), bank.always({ delayMs: 100 }) && charge()]),
      503,
      'false',
    ],
    [
      'a failure after a wait that we cannot see',
      () => sleep(5).then(() => fetch('http://127.0.0.1:2')),
      503,
      'false',
    ],
  ])('replays %s', async (_, fail, status, shouldRetry) => {
    const { send, repeat } = await start();
    behave = fail;
    const [first, second] = [await send('/orders'), await repeat('/orders')];
    expect([second.status, second.text, second.headers.get('x-should-retry'), runs]).toEqual([
      status,
      first.text,
      shouldRetry,
      1,
    ]);
  });

  it('runs again after a failure that did nothing, with the same key inside', async () => {
    const [{ send, repeat }, keys] = [await start(), []];
    behave = () => (keys.push(currentCall().idempotencyKey) === 1 ? fetch('http://127.0.0.1:2') : 'done');
    expect([(await send('/orders')).status, brief(await repeat('/orders'))]).toEqual([
      503,
      [201, { data: 'done' }, null],
    ]);
    await send('/orders', { user: 'bob' });
    expect([keys[1] === keys[0], keys[2] === keys[0]]).toEqual([true, false]);
  });

  it('runs again after validation failed, with the mended body', async () => {
    const { send, repeat } = await start();
    expect([(await send('/valid')).status, brief(await repeat('/valid', { body: { cents: 5 } }))]).toEqual([
      400,
      [201, RECEIPT, null],
    ]);
  });

  it('runs a handler that is itself idempotent again after it wrote', async () => {
    const { send, repeat } = await start();
    behave = () => charge().then(() => fetch('http://127.0.0.1:2'));
    await send('/safe');
    expect([brief(await repeat('/safe')), runs]).toEqual([[503, 'SERVICE_UNAVAILABLE', null], 2]);
  });

  it.each([
    ['a stream', () => new StreamableFile(Readable.from(['a', 'b']))],
    ['over 256 KB', () => 'a'.repeat(262_145)],
  ])('does not keep an answer that is %s', async (_, answer) => {
    const { send, repeat } = await start();
    behave = answer;
    expect([(await send('/orders')).status, brief(await repeat('/orders')), runs]).toEqual([
      201,
      [409, 'IDEMPOTENCY_NOT_REPLAYABLE', null],
      1,
    ]);
  });

  it('keeps the answer of work whose client has left', async () => {
    const [{ send, repeat }, slow, client] = [await start(), gate(), new AbortController()];
    behave = () => slow.promise.then(() => new Receipt());
    const first = send('/orders', { signal: client.signal }).catch(() => 'left');
    await until(() => runs === 1);
    client.abort();
    await sleep(50);
    slow.open();
    expect([await first, brief(await repeat('/orders')), runs]).toEqual(['left', [201, RECEIPT, 'true'], 1]);
  });

  it.each([
    ['a late success, serialized', (slow) => slow.open(new Receipt()), [201, RECEIPT, 'true']],
    ['the 504 after a late failure', (slow) => slow.fail(new Error('late')), [504, 'TIMEOUT', 'true']],
  ])('after a timeout, replays %s', async (_, end, expected) => {
    const [{ send, repeat }, slow] = [await start(), gate()];
    behave = () => slow.promise;
    expect([(await send('/slow')).status, (await send('/slow')).status]).toEqual([504, 409]);
    end(slow);
    expect([brief(await repeat('/slow')), runs]).toEqual([expected, 1]);
  });

  it("does not call a success a failure when the app's own interceptor gave it up", async () => {
    const [{ send, repeat }, slow] = [await start(), gate()];
    behave = () => slow.promise;
    expect([(await send('/hurried')).status, (await send('/hurried')).status]).toEqual([408, 409]);
    slow.open(new Receipt());
    expect([brief(await repeat('/hurried')), runs]).toEqual([[409, 'IDEMPOTENCY_NOT_REPLAYABLE', null], 1]);
  });

  it('replays what a handler sent by itself', async () => {
    const { send, repeat } = await start();
    await send('/own');
    const { status, text } = await repeat('/own');
    expect([status, text, runs]).toEqual([202, 'accepted', 1]);
  });

  it("shares a webhook's key among all senders", async () => {
    const { send } = await start();
    for (const [event, attempt] of [
      ['e1', 1],
      ['e1', 2],
      ['e2', 1],
    ])
      await send('/hook', { user: '', key: null, body: { event, attempt } });
    expect(bank.calls).toBe(2);
  });

  it.each([
    ['', 'is empty'],
    ['""', 'is empty'],
    ['k'.repeat(256), 'has 256 characters'],
    ['a, b', 'more than once'],
    [['a', 'a'], 'more than once'],
    [undefined, 'is missing'],
  ])('refuses the key %j', async (key, cause) => {
    const { url } = await start();
    const headers = { user: 'ann', ...(key !== undefined && { 'idempotency-key': key }) };
    const answer = await new Promise((resolve) =>
      request(`${url}/valid`, { method: 'POST', headers }, resolve).end(),
    );
    expect([answer.statusCode, String(await answer.toArray()), runs]).toEqual([
      400,
      expect.stringContaining(cause),
      0,
    ]);
  });

  it('bounds the records of a user, and lets an operator look one up and free it', async () => {
    const { send, app } = await start({ idempotency: { volatile: true, maxPerUser: 1 } });
    const [records, name] = [
      app.get(IdempotencyRecords),
      { operation: 'Orders.create', key: 'k', scope: 'ann' },
    ];
    await send('/orders');
    expect([(await send('/orders', { key: 'other' })).status, await records.find(name)]).toEqual([
      429,
      { state: 'done', status: 201 },
    ]);
    expect([await records.release(name), await records.find(name), brief(await send('/orders'))]).toEqual([
      true,
      undefined,
      [201, RECEIPT, null],
    ]);
  });

  if (adapter === 'fastify')
    it('keeps no field that a schema or a hook removes, not even from a late success', async () => {
      const response = {
        201: { type: 'object', properties: { data: { type: 'object', properties: { id: {} } } } },
      };
      const schema = (app) =>
        app
          .getHttpAdapter()
          .getInstance()
          .addHook('onRoute', (route) => void (route.schema = { response }));
      const hook = (app) =>
        app
          .getHttpAdapter()
          .getInstance()
          .addHook('preSerialization', async () => RECEIPT);
      for (const [setUp, late] of [
        [schema, [201, RECEIPT, 'true']],
        [hook, [409, 'IDEMPOTENCY_NOT_REPLAYABLE', null]],
      ]) {
        const { send, repeat } = await start({}, setUp);
        behave = () => sleep(100).then(() => ({ id: 1, secret: 's3cr3t' }));
        for (const path of ['/orders', '/slow']) await send(path);
        expect([brief(await repeat('/orders')), brief(await repeat('/slow'))]).toEqual([
          [201, RECEIPT, 'true'],
          late,
        ]);
      }
    });

  if (adapter === 'express')
    it('compares an upload by its content', async () => {
      const { send } = await start();
      behave = (file) => charge().then(() => file.size);
      const upload = (last) => {
        const body = new FormData();
        body.set('file', new Blob(['a'.repeat(200_000), last]), 'a.txt');
        return send('/upload', { body }).then(brief);
      };
      expect([
        await upload('x'),
        await upload('x'),
        await upload('y'),
        await upload('xx'),
        bank.calls,
      ]).toEqual([
        [201, { data: 200_001 }, null],
        [201, { data: 200_001 }, 'true'],
        [422, 'IDEMPOTENCY_KEY_REUSED', null],
        [422, 'IDEMPOTENCY_KEY_REUSED', null],
        1,
      ]);
    });
});
