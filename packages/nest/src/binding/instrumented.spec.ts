// `nest new` makes an app with @nestjs/observe, which puts a proxy before every provider and controller.
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, Sse } from '@nestjs/common';
import { createObserveModule } from '@nestjs/observe';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { concat, of, throwError } from 'rxjs';
import { failureOf, outage, startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { ADAPTERS, startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { CircuitBreaker, RateLimit } from '../../../module/src/index.js';

@Injectable()
class Client {
  @CircuitBreaker({ consecutiveFailures: 1 }) async call() {
    throw outage();
  }
}

/** The tracer never gives such a class its proxy as `this`. */
@Injectable()
class PrivateClient {
  #failure = outage();
  @CircuitBreaker({ consecutiveFailures: 1 }) async call() {
    throw this.#failure;
  }
}

@Injectable()
class Tools {
  @Tool('double') async double(number) {
    return number * 2;
  }
}

@Controller()
class Routes {
  constructor(@Inject('client') private client) {}

  @Get('call') call() {
    return this.client.call();
  }
  @Get('ip') @RateLimit({ limit: 1, per: '1m', by: 'ip' }) ip() {}
  @Get('user') @RateLimit({ limit: 1, per: '1m', by: 'user' }) user() {}
  @Sse('events') events() {
    return concat(
      of({ data: 'first' }),
      throwError(() => new Error('secret')),
    );
  }
}

async function startTracedApp(adapter, provider = { useClass: Client }) {
  const { ObserveModule, ObserveInstrument } = createObserveModule();
  const { url: endpoint } = await startServer();
  return startApp(adapter, {
    instrument: ObserveInstrument,
    imports: [
      ObserveModule.forRoot({ endpoint, appKey: 'key', appSecret: 'secret', serviceId: 'test' }),
      ToolsModule.register(),
    ],
    controllers: [Routes],
    providers: [
      { provide: 'client', ...provider },
      { provide: 'client alias', useExisting: 'client' },
      Tools,
      { provide: 'tools alias', useExisting: Tools },
    ],
  });
}

describe.each(ADAPTERS)('a traced app on %s', (adapter) => {
  it.each([
    ['a class', () => ({ useClass: Client })],
    ['a class with private fields', () => ({ useClass: PrivateClient })],
    ['a factory', () => ({ useFactory: () => new Client() })],
    ['a frozen value', () => ({ useValue: Object.freeze(new Client()) })],
  ])('gives %s one breaker, inside a request and outside, under any alias', async (_, provider) => {
    const { app, get } = await startTracedApp(adapter, provider());
    expect((await get('/call')).body.error.code).toBe('DOWN');
    for (const token of ['client', 'client alias'])
      expect((await failureOf(app.get(token).call())).code).toBe('CIRCUIT_OPEN');
  });

  it.each(['/ip', '/user'])('keeps the limit of %s', async (path) => {
    const { get } = await startTracedApp(adapter);
    expect([(await get(path)).status, (await get(path)).status]).toEqual([200, 429]);
  });

  it('ends failed events with the envelope', async () => {
    const { text } = await (await startTracedApp(adapter)).get('/events');
    expect(text).toContain('INTERNAL_ERROR');
    expect(text).not.toContain('secret');
  });

  it('calls a tool whose provider has an alias', async () => {
    const { app } = await startTracedApp(adapter);
    expect(await app.get(ToolExecutor).call('double', 2)).toBe(4);
  });
});
