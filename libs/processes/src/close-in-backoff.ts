import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CircuitBreaker, ResilienceModule, Retry, SystemException } from 'nestjs-breakwater';

class Client {
  @Retry({ delay: '10s', jitter: 0 })
  @CircuitBreaker()
  async call(): Promise<void> {
    throw new SystemException('BUSY', 'busy', { retryable: true });
  }
}

@Module({ imports: [ResilienceModule.forRoot()], providers: [Client] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
const failure = app
  .get(Client)
  .call()
  .catch((error: SystemException) => error.code);
await new Promise(setImmediate);
const timers = (): number => process.getActiveResourcesInfo().filter((type) => type === 'Timeout').length;
const timersInBackoff = timers();
await app.close();
process.send?.({ failure: await failure, timersInBackoff, timersAfterClose: timers() });
