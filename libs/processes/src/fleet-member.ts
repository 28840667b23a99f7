// One process of a fleet. Its arguments are the URLs of Redis and of a dependency.
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { CircuitBreaker, RateLimit, ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { redisStore } from 'nestjs-breakwater/redis';

const [redisUrl, dependencyUrl] = process.argv.slice(2) as [string, string];

@Controller()
class Routes {
  constructor(private readonly resilience: ResilienceService) {}

  @Get('sliding-window')
  @RateLimit({ limit: 100, per: '1d', by: 'ip' })
  window(): void {}

  @Get('token-bucket')
  @RateLimit({ limit: 100, per: '1d', by: 'ip', algorithm: 'token-bucket' })
  bucket(): void {}

  @Get('call')
  @CircuitBreaker({ name: 'dependency', shared: true, consecutiveFailures: 2, openFor: '4s', probes: 1 })
  async call(): Promise<void> {
    await (await createFetch()(dependencyUrl)).text();
  }

  @Get('state')
  state(): string {
    return this.resilience.breaker('dependency').state;
  }
}

@Module({
  imports: [ResilienceModule.forRoot({ store: redisStore(new Redis(redisUrl), { prefix: 'fleet' }) })],
  controllers: [Routes],
})
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
process.send?.(await app.getUrl());
