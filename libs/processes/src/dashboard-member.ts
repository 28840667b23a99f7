// One process of a fleet with a dashboard. Its arguments are the URLs of Redis and of a dependency.
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { CircuitBreaker, ResilienceModule } from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { createFetch } from 'nestjs-breakwater/http';
import { redisStore } from 'nestjs-breakwater/redis';

const [redisUrl, dependencyUrl] = process.argv.slice(2) as [string, string];
const redis = new Redis(redisUrl).on('error', () => undefined);

@Controller()
class Routes {
  @Get('pay')
  @CircuitBreaker({ name: 'payments', consecutiveFailures: 3, openFor: '1h' })
  async pay(): Promise<void> {
    await (await createFetch()(dependencyUrl)).text();
  }
}

@Module({
  imports: [
    ResilienceModule.forRoot({ store: redisStore(redis, { prefix: 'fleet' }) }),
    DashboardModule.register({ guard: { canActivate: () => true }, actions: true }),
  ],
  controllers: [Routes],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.enableShutdownHooks().listen(0, '127.0.0.1');
process.send?.(await app.getUrl());
