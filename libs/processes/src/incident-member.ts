// One process of a fleet that records incidents. Its arguments are the URLs of the store and of two dependencies.
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { CircuitBreaker, ResilienceModule } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { postgresStore } from 'nestjs-breakwater/postgres';
import { redisStore } from 'nestjs-breakwater/redis';

const [storeUrl, paymentsUrl, stockUrl] = process.argv.slice(2) as [string, string, string];
const store = storeUrl.startsWith('redis')
  ? redisStore(new Redis(storeUrl), { prefix: 'shop' })
  : postgresStore({ connection: storeUrl, prefix: 'shop' });

@Controller()
class Routes {
  @Get('pay')
  @CircuitBreaker({ name: 'payments', consecutiveFailures: 3, openFor: '300ms' })
  async pay(): Promise<void> {
    await (await createFetch()(paymentsUrl)).text();
  }

  @Get('stock')
  async stock(): Promise<void> {
    const response = await fetch(stockUrl);
    await response.text();
    if (!response.ok) throw new Error('The stock is not known');
  }
}

@Module({ imports: [ResilienceModule.forRoot({ store })], controllers: [Routes] })
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
process.send?.(await app.getUrl());
