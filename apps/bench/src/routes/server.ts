// One Nest app with one route, in a process of its own.
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { applyDecorators, Controller, Get, Module, type ModuleMetadata, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { RateLimit, ResilienceModule } from 'nestjs-breakwater';

interface Setup {
  readonly imports: NonNullable<ModuleMetadata['imports']>;
  readonly decorators: MethodDecorator[];
  readonly hasOwnMiddleware: boolean;
}

const LIMIT = 1_000_000;
const SETUPS: Readonly<Record<string, () => Setup>> = {
  middleware: () => ({ imports: [], decorators: [], hasOwnMiddleware: true }),
  forRoot: () => ({ imports: [ResilienceModule.forRoot()], decorators: [], hasOwnMiddleware: false }),
  // With no request id, and a window of a second, which is the throttler at its fastest.
  throttler: () => ({
    imports: [ThrottlerModule.forRoot([{ limit: LIMIT, ttl: 1_000 }])],
    decorators: [UseGuards(ThrottlerGuard)],
    hasOwnMiddleware: false,
  }),
  rateLimit: () => ({
    imports: [ResilienceModule.forRoot()],
    decorators: [RateLimit({ limit: LIMIT, per: '1s', by: 'ip' })],
    hasOwnMiddleware: false,
  }),
};

const [adapter = '', name = ''] = process.argv.slice(2);
const { imports, decorators, hasOwnMiddleware } = SETUPS[name]!();

@Controller()
class GreetingController {
  @Get()
  @applyDecorators(...decorators)
  greet(): object {
    return { hello: 'world' };
  }
}

@Module({ imports, controllers: [GreetingController] })
class App {}

const requestIds = new AsyncLocalStorage<string>();
function requestId(request: IncomingMessage, response: ServerResponse, next: () => void): void {
  const id = String(request.headers['x-request-id'] ?? randomUUID());
  response.setHeader('x-request-id', id);
  requestIds.run(id, next);
}

const app = await NestFactory.create(
  App,
  adapter === 'fastify' ? new FastifyAdapter() : new ExpressAdapter(),
  {
    logger: false,
  },
);
if (hasOwnMiddleware) app.use(requestId);
await app.listen(0, '127.0.0.1');
process.send!(await app.getUrl());
