// One Nest app with one route, in a process of its own.
import {
  applyDecorators,
  Controller,
  Get,
  type MiddlewareConsumer,
  Module,
  type ModuleMetadata,
  type NestModule,
  UseGuards,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { RateLimit, ResilienceModule } from 'nestjs-breakwater';
import { requestId } from '../request-id.js';

interface Setup {
  readonly imports?: ModuleMetadata['imports'];
  readonly decorators?: MethodDecorator[];
}

@Module({})
class RequestIdModule implements NestModule {
  configure(consumer: MiddlewareConsumer): void {
    consumer.apply(requestId).forRoutes('{*path}');
  }
}

const LIMIT = 1_000_000;
/** Shorter than a turn, so that the work of expiring hits falls in the turn that made them. */
const WINDOW_MS = 100;
const SETUPS: Readonly<Record<string, () => Setup>> = {
  use: () => ({}),
  configure: () => ({ imports: [RequestIdModule] }),
  forRoot: () => ({ imports: [ResilienceModule.forRoot()] }),
  // It gives no request id, so it does less than the one below.
  throttler: () => ({
    imports: [ThrottlerModule.forRoot([{ limit: LIMIT, ttl: WINDOW_MS }])],
    decorators: [UseGuards(ThrottlerGuard)],
  }),
  rateLimit: () => ({
    imports: [ResilienceModule.forRoot()],
    decorators: [RateLimit({ limit: LIMIT, per: WINDOW_MS, by: 'ip' })],
  }),
};

const [adapter = '', name = ''] = process.argv.slice(2);
const { imports, decorators = [] } = SETUPS[name]!();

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

const app = await NestFactory.create(
  App,
  adapter === 'fastify' ? new FastifyAdapter() : new ExpressAdapter(),
  {
    logger: false,
  },
);
if (name === 'use') app.use(requestId);
await app.listen(0, '127.0.0.1');
process.send!(await app.getUrl());
