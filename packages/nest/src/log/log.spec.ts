import { describe, expect, it, jest } from '@jest/globals';
import { ConsoleLogger, Controller, Get, InternalServerErrorException, Req } from '@nestjs/common';
import { Logger as PinoLogger, LoggerModule } from 'nestjs-pino';
import { CANARY, cases, revive } from '../../../../libs/client-errors/index.mjs';
import { afterTest } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { cleanMessageOf } from '../../../errors/src/text/clean-message.js';
import { currentRequestId, Retry } from '../../../module/src/index.js';

let thrown;
// nestjs-pino keeps its first stream for the whole process.
const lines = [];

@Controller()
class Routes {
  @Get('throw') @Retry({ maxAttempts: 1 }) async fail() {
    throw thrown;
  }
  @Get('ids') ids(@Req() request) {
    return { pino: (request.raw ?? request).id, ours: currentRequestId() };
  }
}

/** The design's answer to each error, from its labels and what it says of itself. */
function expectedStatus({ id, expect: { kind, transient } }) {
  if (/unique|constraint|raise|version|sequelize\/validation/.test(id)) return 409;
  if (/(prisma|orm|mongoose)\/not-found/.test(id)) return 404;
  if (transient)
    return /timeout|deadline|pgbouncer\/server-down/.test(id) && !/lock-timeout|request-timeout-400/.test(id)
      ? 504
      : 503;
  return kind === 'business' || /quota|bad-json/.test(id) ? 502 : 500;
}

/** The corpus has no stacks; a live one begins with the message. */
function withStack(error) {
  if (typeof error?.message === 'string')
    Object.defineProperty(error, 'stack', {
      value: `${error.name}: ${error.message}\n    at call (/app/client.js:1:1)`,
    });
  return error;
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  it("answers each real client's error as designed, logs it usefully, and shows the canary in neither", async () => {
    const { get, logs } = await startApp(adapter, { controllers: [Routes] });
    for (const each of cases) {
      thrown = withStack(revive(each.error));
      const { status, text, headers } = await get('/throw');
      const written = [logs.errors.splice(0), logs.debugs.splice(0), logs.warnings.splice(0)];
      expect([each.id, status]).toEqual([each.id, expectedStatus(each)]);
      expect(JSON.stringify([each.id, text, [...headers], written])).not.toMatch(/s3cr|NARY/);
      expect(text).not.toMatch(/acct|token/);
      if (status < 500) continue;

      const [[[entry], ...others]] = written;
      expect([others, entry.request_id, entry.operation]).toEqual([
        [],
        headers.get('x-request-id'),
        'Routes.fail',
      ]);
      // A list of faults, or a RAISE, may quote the input. Its own words are left out.
      if (!thrown?.message || /^(zod|valibot|yup|joi|superstruct|ajv|arktype)|raise/.test(each.id)) continue;
      const [firstWord] = /[a-z]{4,}|\d{3}/i.exec(
        thrown.message.replace(/^\s*Invalid `|^Unexpected token.*is not/s, ''),
      );
      expect([each.id, entry.error.message]).toEqual([each.id, expect.stringContaining(firstWord)]);
      expect(entry.stack).toContain('at call (/app/client.js:1:1)');
    }
  });

  it('keeps the canary out when the app copies the message, or wraps the error', async () => {
    const { get, logs } = await startApp(adapter, { controllers: [Routes] });
    for (const { id, error } of cases) {
      const cause = withStack(revive(error));
      thrown = new InternalServerErrorException(`Could not save: ${cause?.message}`, { cause });
      const { text } = await get('/throw');
      expect(JSON.stringify([id, text, logs.errors.splice(0)])).not.toContain(CANARY);
    }
  });

  it('writes one nestjs-pino line per failure, and leaves its req.id alone', async () => {
    const pinoHttp = [{ autoLogging: false }, { write: (line) => lines.push(JSON.parse(line)) }];
    const { get } = await startApp(adapter, {
      controllers: [Routes],
      imports: [LoggerModule.forRoot({ pinoHttp })],
      setUp: (app) => app.useLogger(app.get(PinoLogger)),
    });
    thrown = new TypeError('x is not a function');
    const { body } = await get('/throw');
    const { pino, ours } = (await get('/ids')).body;
    expect([String(pino), ours]).toEqual([
      expect.stringMatching(/^(req-)?2$/),
      expect.stringMatching(/^.{36}$/),
    ]);
    expect(lines.splice(0).filter(({ level }) => level === 50)).toMatchObject([
      {
        msg: expect.stringContaining('GET /throw failed with 500'),
        request_id: body.error.request_id,
        stack: expect.stringContaining('log.spec'),
        req: { id: expect.anything() },
      },
    ]);
  });
});

it.each([{ json: true }, { colors: false }])(
  "lets no line break forge an entry in Nest's console logger with %j",
  async (options) => {
    const { get } = await startApp('express', {
      controllers: [Routes],
      setUp: (app) => app.useLogger(new ConsoleLogger({ ...options, logLevels: ['error'] })),
    });
    const write = jest.spyOn(process.stderr, 'write').mockReturnValue(true);
    afterTest(() => write.mockRestore());
    thrown = new Error('No user x\n[Nest] 1 LOG forged\r\u2028\u001b[2K\n    at forged (/forged.js:1:1)');
    await get('/throw');
    const output = write.mock.calls.map(([text]) => text).join('');
    expect(output).toContain('log.spec');
    expect(
      output.split(/[\n\r\u2028]/).filter((line) => line.includes('forged') && !line.includes('No user x')),
    ).toEqual([]);
    if (options.json)
      expect(JSON.parse(output).message).toMatchObject({ status: 500, operation: 'Routes.fail' });
  },
);

it.each([
  [
    'connect to postgres://app:p@ss/word@db.example:5432/shop failed',
    'connect to postgres://[hidden]@db.example:5432/shop failed',
  ],
  [
    'GET https://api.example:8443/v1/users?key=abc&x=1 failed',
    'GET https://api.example:8443/v1/users?[hidden] failed',
  ],
  ['POST https://hooks.example/T0/XyZ123abcDEF456ghiJKL789mno', 'POST https://hooks.example/T0/[hidden]'],
  ['rejected Authorization: Bearer abc.def-123', 'rejected Authorization: Bearer [hidden]'],
  ['host=db password=hunter2 port=1', 'host=db password=[hidden] port=1'],
  ['key sk_live_abcdefghijklmnop is revoked', 'key [hidden] is revoked'],
  [`Duplicate entry 'it's a - secret' for key 'email'`, 'Duplicate entry [hidden] for key "email"'],
  ['invalid input syntax for type uuid: "secret"', 'invalid input syntax for type uuid: [hidden]'],
  [
    "update `users` set `pin` = 1234, `a` = 'x - y' where `id` = 7 - Deadlock found",
    'update … - Deadlock found',
  ],
  ['Key (pin)=(1234) already exists.', 'Key (pin)=[hidden] already exists.'],
  [
    'E11000 duplicate key error index: pin_1 dup key: { pin: 1234 }',
    'E11000 duplicate key error index: pin_1 dup key: [hidden]',
  ],
  ['relation "orders" does not exist', 'relation "orders" does not exist'],
  [
    "Can't update the order, and won't select one from stock - sorry",
    "Can't update the order, and won't select one from stock - sorry",
  ],
])('cleans the message %j', (message, expected) => {
  expect(cleanMessageOf(new Error(message))).toBe(expected);
});
