// What a request shares with others in an app that has tenants.
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Param, Post, UseInterceptors } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import fc from 'fast-check';
import { lastValueFrom } from 'rxjs';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, gate, outage, until } from '../../../../libs/test-kit/src/fixtures.js';
import { fromManual } from '../../../../libs/test-kit/src/manual.js';
import { ADAPTERS, startApp, startMicroservice } from '../../../../libs/test-kit/src/nest-app.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';
import { requireBesideNest } from '../../../../libs/test-kit/src/require-beside-nest.js';
import { as, tenant } from '../../../../libs/test-kit/src/tenants.js';
import { memoryJobs } from '../../../jobs/src/index.js';
import {
  Coalesce,
  currentCall,
  Fallback,
  IdempotencyRecords,
  Idempotent,
} from '../../../module/src/index.js';
import { redisStore } from '../../../redis/src/index.js';
import { Tool, ToolExecutor, ToolsModule } from '../../../tools/src/index.js';

const nestjsCls = requireBesideNest('nestjs-cls');
const { ClsModule, ClsServiceManager } = nestjsCls;
const cls = ClsServiceManager.getClsService();
const idempotency = { volatile: true };
const whoAmI = () => tenant.current() ?? 'nobody';
const lateTenant = {
  intercept: (context, next) => as(context.switchToHttp().getRequest().headers.late, () => next.handle()),
};

let runs, onwardKeys, wait, isDown;
beforeEach(() => void ([runs, onwardKeys, wait, isDown] = [0, [], undefined, false]));

async function receipt() {
  const made = `${whoAmI()} ${++runs}`;
  onwardKeys.push(currentCall().idempotencyKey);
  await wait;
  if (isDown) throw outage();
  return made;
}

@Controller()
class Shop {
  @Post('orders') @Idempotent() order() {
    return receipt();
  }
  @Post('hook') @Idempotent({ key: ({ headers }) => headers['idempotency-key'] }) hook() {
    return receipt();
  }
  @Post('scoped') @Idempotent({ scope: () => 'all' }) scoped() {
    return receipt();
  }
  @Post('late') @Idempotent({ scope: false }) @UseInterceptors(lateTenant) late() {
    return receipt();
  }
  @Post('shared') @Coalesce({ key: () => 'all' }) async shared() {
    return receipt();
  }
  @Post('stale') @Fallback({ stale: { key: () => 'all' } }) async stale() {
    return receipt();
  }
  @Post('fresh') @Fallback({ stale: { key: () => 'all', freshFor: '1h' } }) async fresh() {
    return receipt();
  }
}

async function start(adapter, resilience = {}) {
  let arrived = 0;
  const signIn = (context) => {
    const incoming = context.switchToHttp().getRequest();
    incoming.user = incoming.headers.user && { id: incoming.headers.user };
    return ++arrived > 0;
  };
  const started = await startApp(adapter, {
    controllers: [Shop],
    providers: [{ provide: APP_GUARD, useValue: { canActivate: signIn } }],
    resilience: { tenant, idempotency, ...resilience },
    setUp: (app) => app.use(({ headers }, _response, next) => as(headers.tenant, next)),
  });
  // `fetch` does not let its caller set `Host`.
  const send = async (path, id, more = {}) => {
    const given = Object.entries({ tenant: id, user: '1', 'idempotency-key': 'k', ...more });
    const headers = Object.fromEntries(given.filter(([, value]) => value !== undefined));
    const response = await new Promise((resolve, reject) =>
      request(`${started.url}/${path}`, { method: 'POST', headers }, resolve).on('error', reject).end(),
    );
    const content = await text(response);
    return response.statusCode < 400 ? content : JSON.parse(content).error.code;
  };
  const sendEach = async (path, ids, more = {}) => {
    const answers = [];
    for (const id of ids) answers.push(await send(path, id, more));
    return answers;
  };
  return { ...started, send, sendEach, arrived: () => arrived };
}

describe.each(ADAPTERS)('on %s', (adapter) => {
  const TWICE = ['acme', 'globex', undefined, 'acme', 'globex', undefined];
  const ONCE_EACH = ['acme 1', 'globex 2', 'nobody 3', 'acme 1', 'globex 2', 'nobody 3'];

  it.each(['orders', 'hook', 'scoped'])(
    'each tenant has its own keys at /%s, and sends its own onward',
    async (path) => {
      const { sendEach } = await start(adapter);
      expect(await sendEach(path, TWICE)).toEqual(ONCE_EACH);
      expect(new Set(onwardKeys).size).toBe(3);
    },
  );

  it('the tenant stands in for the host name, and its users are still kept apart', async () => {
    const { send } = await start(adapter);
    expect([
      await send('orders', 'acme', { host: 'acme.example' }),
      await send('orders', 'acme', { host: 'shop.acme.example' }),
      await send('orders', 'acme', { user: '2' }),
      await send('hook', 'acme'),
      await send('hook', 'acme', { user: '2' }),
    ]).toEqual(['acme 1', 'acme 1', 'acme 2', 'acme 3', 'IDEMPOTENCY_OTHER_CALLER']);
  });

  it('a request needs no user if it has a tenant', async () => {
    const { sendEach } = await start(adapter);
    const answers = await sendEach('orders', ['acme', 'globex', 'acme', undefined], { user: undefined });
    expect(answers).toEqual(['acme 1', 'globex 2', 'acme 1', 'INTERNAL_ERROR']);
  });

  it.each([undefined, 'globex'])(
    'a tenant that replaces %s after the claim is an error, and the key stays free',
    async (id) => {
      const { send, logs } = await start(adapter);
      expect([await send('late', id, { late: 'acme' }), runs]).toEqual(['INTERNAL_ERROR', 0]);
      expect(JSON.stringify(logs.errors)).toContain('set it in a middleware or a guard');
      expect(await send('late', id, { late: id })).toBe(`${id ?? 'nobody'} 1`);
    },
  );

  it('nothing runs or is shared if current throws', async () => {
    const current = () => {
      throw new Error('no context');
    };
    const { send, logs } = await start(adapter, { tenant: { ...tenant, current } });
    for (const path of ['orders', 'shared', 'stale']) expect(await send(path, 'acme')).toBe('INTERNAL_ERROR');
    expect([runs, JSON.stringify(logs.errors)]).toEqual([
      0,
      expect.stringContaining('tenant.current threw: no context'),
    ]);
  });

  it("an operator finds and releases one tenant's record", async () => {
    const { app, sendEach } = await start(adapter);
    await sendEach('orders', TWICE);
    const [records, name] = [app.get(IdempotencyRecords), { operation: 'Shop.order', key: 'k', scope: 1 }];
    expect(await as('initech', () => records.find(name))).toBeUndefined();
    expect(await as('globex', () => records.find(name))).toEqual({ state: 'done', status: 201 });
    expect(await records.release({ ...name, tenant: 'acme' })).toBe(true);
    expect(await sendEach('orders', TWICE.slice(3))).toEqual(['acme 4', 'globex 2', 'nobody 3']);
  });

  it('calls are coalesced only within a tenant', async () => {
    const [{ send, arrived }, release] = [await start(adapter), gate()];
    wait = release.promise;
    const answers = [];
    for (const id of TWICE) {
      answers.push(send('shared', id));
      await until(() => arrived() === answers.length);
    }
    release.open();
    expect(await Promise.all(answers)).toEqual(ONCE_EACH);
  });

  it('a stale result is given only to its tenant', async () => {
    const { sendEach } = await start(adapter);
    await sendEach('stale', TWICE.slice(0, 3));
    isDown = true;
    expect(await sendEach('stale', [...TWICE, 'initech'])).toEqual([...ONCE_EACH, 'DOWN']);
  });

  it('no tenant is given the answer or the result of another, whatever they send', async () => {
    const { send } = await start(adapter);
    // Names that would meet if they were joined as text.
    const sent = fc.record({
      path: fc.constantFrom('orders', 'hook', 'scoped', 'shared', 'stale', 'fresh'),
      id: fc.constantFrom(undefined, 'a', 'a:b', 'null', 'a","b'),
      user: fc.constantFrom('b:c', 'c', 'a'),
      key: fc.constantFrom('c', 'b:c'),
    });
    const seed = Number(process.env.TENANT_SEED ?? 1);
    let answered = 0;
    for (const batch of fc.sample(fc.array(sent, { minLength: 10, maxLength: 10 }), { seed, numRuns: 20 })) {
      isDown = answered > 80 && !isDown;
      const answers = await Promise.all(
        batch.map(({ path, id, user, key }) => send(path, id, { user, 'idempotency-key': key })),
      );
      const given = batch.flatMap(({ id = 'nobody' }, index) =>
        answers[index].includes(' ') ? [[id, answers[index].split(' ')[0]]] : [],
      );
      expect(given.filter(([id, owner]) => id !== owner)).toEqual([]);
      answered += given.length;
    }
    expect(answered).toBeGreaterThan(100);
  });

  it("the manual's module takes the tenant from nestjs-cls, for keys and for jobs", async () => {
    @Controller()
    class Invoices {
      constructor(@Inject(ToolExecutor) private readonly tools) {}
      @Tool('invoice') async invoice() {
        return `${cls.get('tenant')} ${++runs}`;
      }
      @Post('invoices') @Idempotent() submit() {
        return this.tools.submit('invoice');
      }
      @Get('invoices/:ticket') status(@Param('ticket') ticket) {
        return this.tools.status(ticket);
      }
    }
    const given = { queueAndStore: { idempotency, jobs: memoryJobs() } };
    const tenancy = fromManual('guide/tenants.md', 'TenancyModule', { 'nestjs-cls': nestjsCls }, given);
    const { get } = await startApp(adapter, {
      resilience: false,
      imports: [tenancy, ToolsModule.register()],
      controllers: [Invoices],
    });
    const ask = async (id, path, method = 'GET') =>
      (await get(path, { method, headers: { 'x-tenant': id, 'idempotency-key': 'k' } })).body;
    const paths = [];
    for (const id of ['acme', 'globex', 'acme']) {
      paths.push(`/invoices/${(await ask(id, '/invoices', 'POST')).ticket}`);
      await until(async () => (await ask(id, paths.at(-1))).state === 'succeeded');
    }
    expect([
      await ask('acme', paths[2]),
      await ask('globex', paths[1]),
      await ask('globex', paths[0]),
    ]).toMatchObject([{ result: 'acme 1' }, { result: 'globex 2' }, { error: { code: 'UNKNOWN_TICKET' } }]);
  });

  describeWithRedis('on Redis', () => {
    it('a record from before the app had tenants holds for all, and later ones do not', async () => {
      const client = connect(await startRedis());
      const startWith = (options) =>
        start(adapter, { store: redisStore(client, { prefix: 'test' }), ...options });
      const [old, next] = [await startWith({ tenant: undefined }), await startWith({})];
      const site = { host: 'acme.example' };
      expect(await old.send('orders', 'acme', site)).toBe('acme 1');
      await until(async () => (await old.send('orders', 'acme', site)) === 'acme 1');
      expect(await next.sendEach('orders', ['acme', 'globex', undefined], site)).toEqual(
        Array(3).fill('acme 1'),
      );
      expect(await next.send('orders', 'globex', { host: 'globex.example' })).toBe(
        'IDEMPOTENCY_OTHER_CALLER',
      );

      await next.app.get(IdempotencyRecords).release({ operation: 'Shop.order', key: 'k', scope: 1 });
      expect(await next.sendEach('orders', [undefined, 'acme'], site)).toEqual(['nobody 2', 'acme 3']);
      expect(onwardKeys[1]).toBe(onwardKeys[0]);
    });
  });
});

it.each([
  ['guard', ['acme 1', 'globex 2', 'acme 1']],
  ['interceptor', Array(3).fill('INTERNAL_ERROR')],
])("a message's tenant from the %s of nestjs-cls gives %j", async (enhancer, expected) => {
  @Controller()
  class Billing {
    @MessagePattern('bill') @Idempotent({ key: () => 'k', fingerprint: () => 1 }) bill() {
      return `${cls.get('tenant')} ${++runs}`;
    }
  }
  const transport = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
  const setup = (service, context) => service.set('tenant', context.switchToRpc().getData());
  await startMicroservice(transport, {
    imports: [ClsModule.forRoot({ [enhancer]: { mount: true, setup } })],
    controllers: [Billing],
    resilience: { idempotency, tenant: { ...tenant, current: () => cls.get('tenant') } },
  });
  const client = ClientProxyFactory.create(transport);
  afterTest(() => client.close());
  const answers = [];
  for (const id of ['acme', 'globex', 'acme'])
    answers.push(
      await lastValueFrom(client.send('bill', id)).catch((error) => error.error?.code ?? error.code),
    );
  expect(answers).toEqual(expected);
});
