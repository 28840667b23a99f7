// release-0.3.0.json has what that release stored and sent onward when these handlers were given its requests.
import { readFileSync } from 'node:fs';
import { expect, it, jest } from '@jest/globals';
import { Body, Controller, NotFoundException, Post, UploadedFile, UseInterceptors } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { FileInterceptor } from '@nestjs/platform-express';
import multer from 'multer';
import { afterTest, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { createFetch } from '../../../http/src/index.js';
import { currentCall, Idempotent, Retry } from '../../../module/src/index.js';
import { redisStore } from '../../../redis/src/index.js';

const { exchanges, records } = JSON.parse(
  readFileSync('packages/idempotency/src/storage/release-0.3.0.json', 'utf8'),
);

async function start() {
  const onwardKeys = [];
  const realFetch = fetch;
  // An outgoing key depends on the origin, so the bank cannot have a random port.
  const spy = jest.spyOn(globalThis, 'fetch').mockImplementation(async (url, init) => {
    if (new URL(url).hostname !== 'bank.example') return realFetch(url, init);
    onwardKeys.push(new Headers(init.headers).get('idempotency-key'));
    return new Response('{}');
  });
  afterTest(() => spy.mockRestore());
  const bank = createFetch({ baseUrl: 'https://bank.example', idempotencyKey: true });
  class Books {
    @Retry({ idempotent: true }) async enter(..._args) {
      onwardKeys.push(currentCall().idempotencyKey);
    }
  }
  const charge = async (body) => {
    onwardKeys.push(currentCall().idempotencyKey);
    await bank('/charges', { method: 'POST', body: JSON.stringify(body) });
    await new Books().enter(body, new Date(0), Buffer.from('a'), new Map([[1, null]]));
    return { charged: body };
  };

  @Controller()
  class Shop {
    @Post('orders') @Idempotent() order(@Body() body) {
      return charge(body);
    }
    @Post('missing') @Idempotent({ scope: ({ headers }) => headers.account }) missing() {
      throw new NotFoundException();
    }
    @Post('hook') @Idempotent({ key: ({ body }) => body.id, fingerprint: false }) hook(@Body() body) {
      return charge(body);
    }
    @Post('chosen') @Idempotent({ scope: false, fingerprint: ({ body }) => body.x }) chosen(@Body() body) {
      return charge(body);
    }
    @Post('upload') @Idempotent() @UseInterceptors(FileInterceptor('file')) upload(@UploadedFile() file) {
      return charge(file.size);
    }
    @Post('parsed') @Idempotent() parsed(@UploadedFile() file) {
      return charge(file.size);
    }
  }
  const client = connect(await startRedis());
  const signIn = (context) => {
    const request = context.switchToHttp().getRequest();
    request.user = request.headers.user && { id: request.headers.user };
    return true;
  };
  const { get } = await startApp('express', {
    controllers: [Shop],
    providers: [{ provide: APP_GUARD, useValue: { canActivate: signIn } }],
    resilience: { store: redisStore(client, { prefix: 'shop' }) },
    setUp: (app) => app.use('/parsed', multer().single('file')),
  });
  const send = ({ path, headers, body }) => get(path, { method: 'POST', headers, body });
  return { client, send, onwardKeys };
}

describeWithRedis('after an upgrade from 0.3.0', () => {
  it('replays its records, and compares them by their old fingerprint', async () => {
    const { client, send, onwardKeys } = await start();
    for (const [key, fields] of Object.entries(records)) await client.hset(key, fields);
    for (const { request, response } of exchanges) {
      const { status, text, headers } = await send(request);
      expect([{ status, text }, headers.get('idempotent-replayed')]).toEqual([response, 'true']);
    }
    const changed = await send({ ...exchanges[0].request, body: '{"x":2}' });
    expect([changed.body.error.code, onwardKeys]).toEqual(['IDEMPOTENCY_KEY_REUSED', []]);
  });

  it('sends the same keys onward, and writes records that 0.3.0 can use', async () => {
    const { client, send, onwardKeys } = await start();
    for (const exchange of exchanges) {
      await send(exchange.request);
      expect(onwardKeys.splice(0)).toEqual(exchange.onwardKeys);
    }
    const readByOldProcess = ({ fingerprint, answer }) => {
      const { format, kind, status, upload } = JSON.parse(answer);
      return { fingerprint, format, kind, status, upload };
    };
    for (const [key, fields] of Object.entries(records)) {
      await until(() => client.hexists(key, 'answer'));
      const written = await client.hgetall(key);
      expect([written.version, readByOldProcess(written)]).toEqual(['2', readByOldProcess(fields)]);
    }
  });
});
