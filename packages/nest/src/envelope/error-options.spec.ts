import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, NotFoundException } from '@nestjs/common';
import { failureOf, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp, startContext } from '../../../../libs/test-kit/src/nest-app.js';
import {
  BusinessException,
  classify,
  defineErrors,
  GlobalExceptionFilter,
  SystemException,
  ValidationException,
} from '../../../module/src/index.js';

let thrown;

@Controller()
class Routes {
  @Get() fail() {
    throw thrown;
  }
}

const Errors = defineErrors({
  ORDER_NOT_FOUND: { status: 404, message: (id) => `Order ${id} does not exist` },
  MAIL_DOWN: { status: 503, message: 'Mail is late' },
});

describe.each(ADAPTERS)('on %s', (adapter) => {
  async function start(errors) {
    const app = await startApp(adapter, { controllers: [Routes], resilience: { errors } });
    return { ...app, answerTo: (error) => ((thrown = error), app.get('/')) };
  }

  it('tells onError of each 5xx, and of no 4xx', async () => {
    const onError = jest.fn();
    const { answerTo } = await start({ onError });
    const bug = new TypeError('x');
    await answerTo(new NotFoundException());
    const { body } = await answerTo(bug);
    expect(onError.mock.calls).toEqual([
      [
        {
          error: bug,
          kind: 'programming',
          status: 500,
          code: 'INTERNAL_ERROR',
          requestId: body.error.request_id,
        },
      ],
    ]);
  });

  it.each([() => JSON.parse('{'), async () => JSON.parse('{')])(
    'answers though onError fails (%#)',
    async (onError) => {
      const { answerTo, logs } = await start({ onError });
      expect((await answerTo(new Error('x'))).body.error.code).toBe('INTERNAL_ERROR');
      await until(() => logs.warnings.length > 0);
      expect(logs.warnings).toEqual([expect.stringContaining('errors.onError threw SyntaxError')]);
    },
  );

  it("replaces the fixed texts, and not the app's own", async () => {
    const messages = {
      INTERNAL_ERROR: '服务器内部错误',
      NOT_FOUND: 'Nicht gefunden',
      VALIDATION_ERROR: 'Ungültig',
      MINE: 'Meins',
    };
    const { answerTo, get } = await start({ messages });
    const errors = [
      new Error('x'),
      new SystemException('OTHER', 'x'),
      new SystemException('MINE', 'x'),
      new ValidationException(),
      new NotFoundException(),
      new NotFoundException('No order'),
      new BusinessException('MINE', 'Own'),
      new SystemException('toString', 'x'),
    ];
    const texts = [];
    for (const error of errors) texts.push((await answerTo(error)).body.error.message);
    expect(texts).toEqual([
      '服务器内部错误',
      '服务器内部错误',
      'Meins',
      'Ungültig',
      'Nicht gefunden',
      'No order',
      'Own',
      '服务器内部错误',
    ]);
    expect((await get('/nowhere')).body.error.message).toBe('Nicht gefunden');
  });

  it('answers as RFC 9457 asks, also as a plain filter', async () => {
    thrown = Errors.ORDER_NOT_FOUND(7, { details: { id: 7 } });
    const setUp = (app) => app.useGlobalFilters(new GlobalExceptionFilter({ format: 'problem' }));
    for (const { get } of [
      await start({ format: 'problem' }),
      await startApp(adapter, { controllers: [Routes], resilience: false, setUp }),
    ]) {
      const { headers, body } = await get('/');
      expect(headers.get('content-type')).toBe('application/problem+json; charset=utf-8');
      expect(body).toEqual({
        type: 'about:blank',
        title: 'Not Found',
        status: 404,
        detail: 'Order 7 does not exist',
        code: 'ORDER_NOT_FOUND',
        details: { id: 7 },
        request_id: headers.get('x-request-id'),
        timestamp: expect.any(String),
      });
    }
  });

  it('answers a declared 5xx with its message', async () => {
    const { answerTo } = await start({ codes: [Errors] });
    expect(await answerTo(Errors.MAIL_DOWN())).toMatchObject({
      status: 503,
      body: { error: { code: 'MAIL_DOWN', message: 'Mail is late' } },
    });
  });
});

describe('declared codes', () => {
  it('make exceptions that point at the line that threw them', () => {
    const [business, system] = [Errors.ORDER_NOT_FOUND(7), Errors.MAIL_DOWN({ cause: refused() })];
    expect([classify(business).kind, classify(system).delivery]).toEqual(['business', 'not-sent']);
    expect([Errors.ORDER_NOT_FOUND.is(business), Errors.ORDER_NOT_FOUND.is(system)]).toEqual([true, false]);
    expect(business.stack.split('\n')[1]).toContain('error-options.spec');
  });

  it('must be unique and valid', async () => {
    const codes = [Errors, defineErrors({ MAIL_DOWN: { status: 500, message: 'x' } })];
    expect((await failureOf(startContext({ resilience: { errors: { codes } } }))).message).toContain(
      'MAIL_DOWN is declared twice',
    );
    expect(() => defineErrors({ TIMEOUT: { status: 408, message: 'x' } })).toThrow(
      "TIMEOUT is one of the library's own codes",
    );
    expect(() => defineErrors({ OK: { status: 200, message: 'x' } })).toThrow(
      'OK.status is 200; use a status from 400 to 599',
    );
  });
});
