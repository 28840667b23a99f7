import { Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';

/** The shop's Redis, if `REDIS_URL` names one. */
@Injectable()
export class OptionalRedis implements OnApplicationShutdown {
  // Breakwater says once when Redis is away; ioredis would say so at every attempt to reconnect.
  readonly client = process.env.REDIS_URL
    ? new Redis(process.env.REDIS_URL).on('error', () => undefined)
    : undefined;

  onApplicationShutdown(): void {
    this.client?.disconnect();
  }
}

@Module({ providers: [OptionalRedis], exports: [OptionalRedis] })
export class RedisModule {}
