import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import {
  Controller,
  Get,
  HttpCode,
  Inject,
  Injectable,
  Param,
  Post,
  Res,
  Scope,
  UseGuards,
} from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Args, GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import {
  codeOf,
  oneAtOnce,
  retry,
  secondAttempt,
  start,
  touchyBreaker,
} from '../../../../libs/test-kit/src/class-policies.js';
import { gate, outage, refused, sleep, until } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import {
  Coalesce,
  currentCall,
  detached,
  Fallback,
  Idempotent,
  Resilient,
  Retry,
  Timeout,
} from '../../../module/src/index.js';

describe('a call from one covered method to another', () => {
  class Transactions {
    @Timeout('1m') async run(work) {
      await sleep(1);
      return work();
    }
  }

  @retry
  @touchyBreaker
  @oneAtOnce
  class Orders {
    runs = 0;
    constructor(@Inject(Transactions) readonly transactions) {}
    async outer(work) {
      return work(this);
    }
    @Coalesce({ key: () => 'all' }) async shared(work) {
      return work(this);
    }
    @Fallback(async function (_error, work) {
      await sleep(1);
      return work(this);
    })
    async failing(_work) {
      throw outage();
    }
    async inner() {
      return 'inner';
    }
    async down() {
      this.runs += 1;
      throw refused();
    }
    @Retry({ delay: 0, maxAttempts: 2 }) async withOwn() {
      return secondAttempt();
    }
  }
  const startOrders = () => start(Orders, { providers: [Transactions] });

  it.each([
    ['at once', (self) => self.inner()],
    ['after an await', (self) => sleep(1).then(() => self.inner())],
    ['from a timer', (self) => new Promise((resolve) => setTimeout(() => resolve(self.inner()), 1))],
    ['in parallel', async (self) => (await Promise.all([self.inner(), self.inner(), self.inner()]))[2]],
    ["through another provider's guarded method", (self) => self.transactions.run(() => self.inner())],
    ['in detached work', (self) => detached(() => sleep(1).then(() => self.inner()))],
  ])('is refused neither by a full pool nor by a circuit that opened midway: %s', async (_, callInner) => {
    for (const entry of ['outer', 'shared']) {
      const { client, resilience } = await startOrders();
      const work = async (self) => {
        resilience.breaker('Orders').forceOpen();
        return callInner(self);
      };
      expect([await client[entry](work), await codeOf(client.inner())]).toEqual(['inner', 'CIRCUIT_OPEN']);
    }
  });

  it('is not refused from a fallback', async () => {
    const { client } = await startOrders();
    expect([await client.failing((self) => self.inner()), await codeOf(client.inner())]).toEqual([
      'inner',
      'CIRCUIT_OPEN',
    ]);
  });

  it('is neither retried nor counted by itself', async () => {
    const { client, resilience } = await startOrders();
    expect(await client.outer((self) => codeOf(self.down()))).toBe('ECONNREFUSED');
    expect([client.runs, resilience.snapshot().circuits[0].state]).toEqual([1, 'closed']);
  });

  it("still passes the method's own policies", async () => {
    const { client, resilience } = await startOrders();
    const work = async (self) => {
      resilience.breaker('Orders').forceOpen();
      return Promise.all([self.withOwn(), self.withOwn()]);
    };
    expect([await client.outer(work), await codeOf(client.withOwn())]).toEqual([[2, 2], 'CIRCUIT_OPEN']);
  });

  it("has its caller's time limit, and goes on after that has ended the call", async () => {
    const steps = [];
    @Timeout({ attempt: 20, total: 30 })
    @touchyBreaker
    class Slow {
      @Timeout(false) async unlimited() {
        return [await this.remaining(), await this.withOwn()];
      }
      async remaining() {
        return currentCall().remainingMs;
      }
      @Fallback({ value: 0 }) async withOwn() {
        return currentCall().remainingMs;
      }
      async late(wait) {
        await wait;
        steps.push(await this.remaining());
      }
    }
    const [{ client }, wait] = [await start(Slow), gate()];
    expect(await client.unlimited()).toEqual([Infinity, Infinity]);
    expect(await codeOf(client.late(wait.promise))).toBe('TIMEOUT');
    wait.open();
    await until(() => steps.length === 1);
  });

  it('is a call of its own on another instance, or once the first has ended', async () => {
    const [{ client, resilience }, other, later] = [await startOrders(), await startOrders(), gate()];
    other.resilience.breaker('Orders').forceOpen();
    expect(await client.outer(() => codeOf(other.client.inner()))).toBe('CIRCUIT_OPEN');

    const left = await client.outer((self) => [
      later.promise.then(() => self.inner()),
      detached(() => later.promise.then(() => self.inner())),
    ]);
    resilience.breaker('Orders').forceOpen();
    later.open();
    expect(await Promise.all(left.map(codeOf))).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
  });
});

describe('inheritance', () => {
  it('covers inherited methods, and leaves the base class and its other children alone', async () => {
    class Base {
      async find() {
        return secondAttempt();
      }
      async _internal() {
        return secondAttempt();
      }
    }
    @retry
    class Covered extends Base {}
    class Other extends Base {}
    const { client, app } = await start(Covered, { providers: [Other] });
    expect([
      await client.find(),
      await codeOf(client._internal()),
      await codeOf(app.get(Other).find()),
    ]).toEqual([2, 'ECONNREFUSED', 'ECONNREFUSED']);
  });

  it('gives each child a breaker of its own, and the nearest decorator of each kind', async () => {
    @touchyBreaker
    @Timeout('1m')
    class Base {
      async find() {
        return 'found';
      }
      async cached() {
        return 'cached';
      }
    }
    class Plain extends Base {
      @Fallback('cached') async added() {}
    }
    @Timeout('2m')
    class Decorated extends Base {
      override async find() {
        resilience.breaker('Decorated').forceOpen();
        return super.find();
      }
    }
    const { client, app, resilience } = await start(Decorated, { providers: [Plain] });
    expect([await client.find(), await codeOf(client.find()), await app.get(Plain).find()]).toEqual([
      'found',
      'CIRCUIT_OPEN',
      'found',
    ]);
    resilience.breaker('Plain').forceOpen();
    expect(await app.get(Plain).cached()).toBe('cached');
    expect(
      resilience
        .audit()
        .operations.map(({ operation, timeout, circuitBreaker }) => [
          operation,
          timeout.attempt,
          circuitBreaker?.name,
        ]),
    ).toEqual([
      ['Decorated.find', 120_000, 'Decorated'],
      ['Decorated.cached', 120_000, 'Decorated'],
      ['Plain.added', Infinity, undefined],
      ['Plain.find', 60_000, 'Plain'],
    ]);
  });
});

describe.each(ADAPTERS)('on %s', (adapter) => {
  it("keeps a controller's routes, their order, parameters and guards", async () => {
    class Base {
      @Get('count') count() {
        return { count: 1 };
      }
      @Get(':id') async one(@Param('id') id) {
        return { id, attempt: secondAttempt() };
      }
    }
    @retry
    @Controller('items')
    @Timeout('1m')
    class Items extends Base {
      @Post() @HttpCode(202) async create() {
        return { attempt: secondAttempt() };
      }
      @UseGuards({ canActivate: () => false }) @Post('secret') async secret() {}
      @UseGuards({ canActivate: () => false }) @Post('plain-secret') plainSecret() {}
    }
    const { get, post } = await startApp(adapter, { controllers: [Items] });
    expect([(await get('/items/count')).body, (await get('/items/7')).body]).toEqual([
      { count: 1 },
      { id: '7', attempt: 2 },
    ]);
    expect(await post('/items')).toMatchObject({ status: 202, body: { attempt: 2 } });
    expect([(await post('/items/secret')).status, (await post('/items/plain-secret')).status]).toEqual([
      403, 403,
    ]);
  });

  it('keeps a handler with @Idempotent to one charge', async () => {
    let charges = 0;
    @retry
    @Controller()
    class Payments {
      @Post() @Idempotent({ scope: () => 'all' }) async charge() {
        return { attempt: secondAttempt(), charges: ++charges };
      }
    }
    const { get } = await startApp(adapter, {
      controllers: [Payments],
      resilience: { idempotency: { volatile: true } },
    });
    const charge = async () =>
      (await get('/', { method: 'POST', headers: { 'idempotency-key': 'order-1234567890abcdef' } })).body;
    expect([await charge(), await charge()]).toEqual(Array(2).fill({ attempt: 2, charges: 1 }));
  });

  it.each([[retry], [Resilient('stock')]])(
    'does not run a handler with @Res() again (%#)',
    async (decorator) => {
      let runs = 0;
      @decorator
      @Controller()
      class Files {
        @Get('file') async file(@Res() _response) {
          runs += 1;
          throw refused();
        }
        @Get('list') async list() {
          return secondAttempt();
        }
      }
      const { get } = await startApp(adapter, {
        controllers: [Files],
        resilience: { policies: { stock: { retry: { delay: 0 } } } },
      });
      expect([(await get('/file')).status, runs, (await get('/list')).text]).toEqual([503, 1, '2']);
    },
  );

  it('gives the instances of a request-scoped class one breaker', async () => {
    @Injectable({ scope: Scope.REQUEST })
    @touchyBreaker
    @oneAtOnce
    class Profile {
      constructor(@Inject(REQUEST) readonly request) {}
      async load() {
        return (await Promise.all([this.user(), this.user()])).join();
      }
      async user() {
        if (this.request.query.user === 'broken') throw outage();
        return this.request.query.user;
      }
    }
    @Controller()
    class Routes {
      constructor(@Inject(Profile) readonly profile) {}
      @Get() show() {
        return this.profile.load();
      }
    }
    const { get } = await startApp(adapter, { controllers: [Routes], providers: [Profile] });
    expect([(await get('/?user=a')).text, (await get('/?user=b')).text]).toEqual(['a,a', 'b,b']);
    await get('/?user=broken');
    expect((await get('/?user=a')).body.error.code).toBe('CIRCUIT_OPEN');
  });

  it("covers a resolver's queries", async () => {
    @Resolver()
    @retry
    class Stock {
      @Query(() => String) async stock(@Args('sku', { type: () => String }) sku: string) {
        return `${sku} ${secondAttempt()}`;
      }
    }
    const graphql = GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true });
    const { post } = await startApp(adapter, { imports: [graphql], providers: [Stock] });
    expect((await post('/graphql', { query: '{ stock(sku: "a") }' })).body).toEqual({
      data: { stock: 'a 2' },
    });
  });
});
