// Who is given a stored answer, and which requests count as the same.
import { mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Header, Post } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import multer from 'multer';
import { afterTest, gate, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { Idempotent } from '../../../module/src/index.js';
import { MemoryRecords } from '../storage/memory-records.js';
import { fingerprintOf } from './fingerprint.js';

const FIRST = [201, 'receipt 1'];
const SECOND = [201, 'receipt 2'];
const OTHER_CALLER = [422, 'IDEMPOTENCY_OTHER_CALLER'];
const REUSED = [422, 'IDEMPOTENCY_KEY_REUSED'];

const key = ({ headers }) => headers['idempotency-key'];
const nestedIn = (depth, leaf) => `${'['.repeat(depth)}${leaf}${']'.repeat(depth)}`;

describe.each(ADAPTERS)('on %s', (adapter) => {
  let runs, wait;
  beforeEach(() => void ([runs, wait] = [0, undefined]));

  async function start(options, appOptions) {
    @Controller()
    class Orders {
      @Post(['orders', 'other']) @Header('location', '/orders/1') @Idempotent(options) async create() {
        const receipt = `receipt ${++runs}`;
        await wait;
        return receipt;
      }
    }
    const signIn = (context) => {
      const incoming = context.switchToHttp().getRequest();
      incoming.user = JSON.parse(incoming.headers.user ?? 'null');
      return true;
    };
    const { url, logs } = await startApp(adapter, {
      controllers: [Orders],
      providers: [{ provide: APP_GUARD, useValue: { canActivate: signIn } }],
      resilience: { idempotency: { volatile: true } },
      ...appOptions,
    });
    const responses = [];
    // `fetch` does not let its caller set `Host`.
    const send = async ({ user = { id: 1 }, body = '{}', path = '/orders', ...more } = {}) => {
      const headers = {
        user: JSON.stringify(user),
        ...(!path.includes('key=') && { 'idempotency-key': 'k' }),
        'content-type': 'application/json',
        ...more,
      };
      const response = await new Promise((resolve, reject) =>
        request(url + path, { method: 'POST', headers }, resolve)
          .on('error', reject)
          .end(body),
      );
      const content = await text(response);
      responses.push(response);
      return [response.statusCode, response.statusCode < 400 ? content : JSON.parse(content).error.code];
    };
    return { send, logs, responses };
  }

  const acme = { host: 'acme.example' };
  const globex = { host: 'globex.example' };
  const forwarded = (name, host) => ({ 'x-forwarded-host': name, ...(host && { host }) });

  it.each([
    ['another user, with a key function', { key }, {}, { user: { id: 2 } }, OTHER_CALLER],
    ['nobody, after a user', { key }, {}, { user: null }, OTHER_CALLER],
    ['another user with no id', { key }, { user: { email: 'a' } }, { user: { email: 'b' } }, OTHER_CALLER],
    [
      'a user with no id and a new token',
      { key },
      { user: { email: 'a', iat: 1 } },
      { user: { email: 'a', iat: 2 } },
      FIRST,
    ],
    [
      'the same id in another tenant',
      {},
      { user: { id: 1, tenantId: 1 } },
      { user: { id: 1, tenantId: 2 } },
      OTHER_CALLER,
    ],
    [
      'the same id from another issuer',
      {},
      { user: { sub: 1, iss: 'a' } },
      { user: { sub: 1, iss: 'b' } },
      OTHER_CALLER,
    ],
    [
      'the same id in another entity',
      {},
      { user: { id: 1, org: { id: 1 } } },
      { user: { id: 1, org: { id: 2 } } },
      OTHER_CALLER,
    ],
    [
      'a user whose other fields have changed',
      {},
      { user: { id: 1, seen: 1, org: { id: 1, credit: 2 } } },
      { user: { id: 1, seen: 2, org: { id: 1, credit: 1 } } },
      FIRST,
    ],
    ['the same user id on another host', {}, acme, globex, OTHER_CALLER],
    ['another host, with another body', {}, acme, { ...globex, body: '{"a":1}' }, OTHER_CALLER],
    ['a webhook on another host', { key }, { ...acme, user: null }, { ...globex, user: null }, OTHER_CALLER],
    ['another subdomain of localhost', {}, { host: 'a.localhost' }, { host: 'b.localhost' }, OTHER_CALLER],
    ['an address, after a host name', {}, acme, {}, OTHER_CALLER],
    ['another forwarded host', {}, forwarded(acme.host), forwarded(globex.host), OTHER_CALLER],
    ["a host that claims to be the first's", {}, acme, forwarded(acme.host, globex.host), OTHER_CALLER],
    ['the same host, spelled otherwise', {}, acme, { host: 'ACME.example.:8443' }, FIRST],
    ['localhost, after an address', {}, { host: '[::1]:3000' }, { host: 'localhost:3001' }, FIRST],
    ['another address', {}, { host: '10.0.0.1' }, { host: '10.0.0.2:3000' }, FIRST],
    ['anyone in the same scope', { scope: () => 'a' }, acme, { ...globex, user: { id: 2 } }, FIRST],
    ['anyone, where keys are shared', { scope: false }, acme, { ...globex, user: { id: 2 } }, FIRST],
    ['another scope', { key, scope: ({ hostname }) => hostname }, acme, globex, SECOND],
  ])('answers %s', async (_, options, first, second, expected) => {
    const { send, logs } = await start(options);
    expect([await send(first), await send(second), await send(first)]).toEqual([FIRST, expected, FIRST]);
    expect(runs).toBe(expected === SECOND ? 2 : 1);
    expect(logs.warnings.some((line) => line.includes('set scope'))).toBe(expected === OTHER_CALLER);
  });

  it('goes by the forwarded host behind a trusted proxy', async () => {
    const { send } = await start({}, { trustProxy: true });
    expect([
      await send(forwarded(acme.host, 'pod-1.internal')),
      await send(forwarded(acme.host, 'pod-2.internal')),
      await send(forwarded(globex.host, 'pod-1.internal')),
    ]).toEqual([FIRST, FIRST, OTHER_CALLER]);
  });

  it('refuses another caller while the first request runs', async () => {
    const [{ send }, slow] = [await start({ key }), gate()];
    wait = slow.promise;
    const first = send();
    await until(() => runs === 1);
    expect(await send({ user: { id: 2 } })).toEqual(OTHER_CALLER);
    slow.open();
    expect(await first).toEqual(FIRST);
  });

  it('compares caller and body also with a store that knows only fingerprints', async () => {
    const records = new MemoryRecords();
    const claim = records.claim.bind(records);
    records.claim = (given) => claim({ ...given, caller: '', content: given.fingerprint });
    const store = {
      records,
      take: async () => undefined,
      announce: async () => undefined,
      name: 'own',
      notices: async () => [],
    };
    const { send } = await start({ key }, { resilience: { store, idempotency: { volatile: true } } });
    const [list, object] = [{ body: '{"x":["a",1]}' }, { body: '{"x":{"a":1}}' }];
    expect([await send(list), await send({ ...list, user: { id: 2 } }), await send(object)]).toEqual([
      FIRST,
      OTHER_CALLER,
      REUSED,
    ]);
  });

  it.each([
    ['a list and an object', '{"x":["a",1]}', '{"x":{"a":1}}'],
    ['an empty list and an empty object', '{"x":[]}', '{"x":{}}'],
    ['values that lie deep', nestedIn(200, 1), nestedIn(200, 2)],
    ['lone surrogates', '["\\ud800"]', '["\\ud801"]'],
  ])('tells apart %s', async (_, body, other) => {
    const { send } = await start();
    expect([await send({ body }), await send({ body: other }), await send({ body })]).toEqual([
      FIRST,
      REUSED,
      FIRST,
    ]);
  });

  it('with fingerprint: false, compares the URL, and gives another body only the status', async () => {
    const { send, responses } = await start({ key, fingerprint: false });
    expect([
      await send(),
      await send({ body: '{"a":1}' }),
      await send(),
      await send({ path: '/other' }),
    ]).toEqual([FIRST, [201, ''], FIRST, REUSED]);
    expect(
      responses.slice(1, 3).map(({ headers }) => [headers['idempotent-replayed'], headers.location]),
    ).toEqual([
      ['true', undefined],
      ['true', '/orders/1'],
    ]);
  });

  /** Reads the body before the guards, and leaves `request.body` as it would be for any content. */
  const readsAside = (app) => {
    if (adapter === 'express') app.use((incoming, _, next) => void buffer(incoming).then(() => next()));
    else
      app
        .getHttpAdapter()
        .getInstance()
        .addContentTypeParser('*', (_, stream) => buffer(stream).then(() => undefined));
  };
  const onDisk = (app) => {
    const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
    afterTest(() => rmSync(dest, { recursive: true }));
    app.use(multer({ dest }).any());
  };
  const form = (last) => {
    const boundary = `boundary-${Math.random()}`;
    const part = `Content-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n${'a'.repeat(200_000)}${last}`;
    return {
      'content-type': `multipart/form-data; boundary=${boundary}`,
      body: `--${boundary}\r\n${part}\r\n--${boundary}--\r\n`,
    };
  };
  const xml = (last) => ({ 'content-type': 'application/xml', body: `<a>${last}</a>` });

  it.each([
    ['a form', readsAside, form],
    ['XML', readsAside, xml],
    ...(adapter === 'express'
      ? [
          ['a file that multer keeps in memory', (app) => app.use(multer().single('file')), form],
          ['a file that multer writes to disk', onDisk, form],
        ]
      : []),
  ])('compares %s by its content, though middleware has read it', async (_, setUp, upload) => {
    const fromQuery = { key: ({ query }) => query.key, fingerprint: false };
    for (const [options, path, other] of [
      [{}, '/orders', REUSED],
      [fromQuery, '/orders?key=k', [201, '']],
    ]) {
      runs = 0;
      const { send } = await start(options, { setUp });
      const answers = [];
      for (const last of ['x', 'x', 'y', 'xx']) answers.push(await send({ ...upload(last), path }));
      expect(answers).toEqual([FIRST, FIRST, other, other]);
    }
  });
});

it('fingerprints a value of any depth, with a cycle, or with private state', () => {
  class Money {
    #cents;
    constructor(cents) {
      this.#cents = cents;
    }
    toJSON() {
      return this.#cents;
    }
  }
  const values = () => {
    const cycle = {};
    cycle.self = cycle;
    const deep = [1, 2].map((leaf) => JSON.parse(nestedIn(20_000, leaf)));
    return [
      ...deep,
      cycle,
      new Money(1),
      new Money(2),
      new Date(1),
      [1],
      1,
      '1',
      Buffer.from('1'),
      new Map([[1, 2]]),
      [[1, 2]],
    ];
  };
  const digests = values().map(fingerprintOf);
  expect([values().map(fingerprintOf), new Set(digests).size]).toEqual([digests, digests.length]);
});
