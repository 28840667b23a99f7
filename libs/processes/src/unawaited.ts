// Leaves calls unawaited that our policies end, tells what was reported, and then leaves a rejection of another kind.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule, Timeout as RunAfter } from '@nestjs/schedule';
import {
  Bulkhead,
  CircuitBreaker,
  createPolicy,
  detached,
  RateLimit,
  ResilienceModule,
  SystemException,
  Timeout,
  TimeoutException,
} from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import { NEVER, Observable } from 'rxjs';

const [handlers, ending] = process.argv.slice(2);
const EXPECTED_ALERTS = handlers === 'handlers' ? 12 : 14;
const seen = { alerts: [] as string[], logged: 0, warnings: 0 };
const hang = (): Promise<never> => new Promise(() => undefined);
const replace = (): Promise<never> => sleep(1).then(() => Promise.reject(new Error('No mail')));
const ignore = (): void => undefined;

if (handlers === 'handlers')
  for (const event of ['unhandledRejection', 'uncaughtException'])
    process.on(event, () => void process.send!(event));

class Mailer {
  @Timeout(5) async slow(): Promise<void> {
    await hang();
  }

  @Timeout(5) slowStream(): Observable<never> {
    return NEVER;
  }

  @CircuitBreaker({ consecutiveFailures: 1 }) async broken(): Promise<void> {
    throw new SystemException('DOWN', 'down', { retryable: true });
  }

  @Bulkhead({ maxConcurrent: 1, maxQueue: 0 }) async narrow(): Promise<void> {
    await sleep(5);
  }

  @RateLimit({ limit: 1, per: '1h' }) async limited(): Promise<void> {}

  @RunAfter(1) scheduled(): void {
    void detached(() => this.slow());
  }

  @Timeout('1m') async throwsItself(): Promise<void> {
    throw new TimeoutException('TIMEOUT', "the app's own");
  }
}

@Controller()
class Orders {
  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  @Get('ours') async ours(): Promise<void> {
    const { mailer } = this;
    await Promise.all([mailer.broken().catch(ignore), mailer.limited()]);
    void mailer.broken();
    void mailer.limited();
    void Promise.all([mailer.narrow(), mailer.narrow()]);
    void mailer.slow();
    void mailer.slow().catch((cause: unknown) => Promise.reject(new Error('No mail', { cause })));
    void Promise.any([mailer.slow(), mailer.slow()]);
    void detached(() => mailer.slow());
    void createFetch({ read: 5 })(`${await app.getUrl()}/silent`);
    void createPolicy({ timeout: 5 }).execute(hang);
    mailer.slowStream().subscribe();
    const awaitedLate = mailer.slow();
    await sleep(50);
    await awaitedLate.catch(ignore);
  }

  @Get('silent') async silent(): Promise<void> {
    await hang();
  }

  @Get('replaced/refusal') replacedRefusal(): void {
    void this.mailer.broken().catch(replace);
  }

  @Get('replaced/timeout') replacedTimeout(): void {
    void this.mailer.slow().catch(replace);
  }

  @Get('other') other(): void {
    void this.mailer.throwsItself();
  }
}

const resilience = ResilienceModule.forRoot({
  errors: {
    onError({ code, requestId }) {
      seen.alerts.push(`${code} ${requestId}`);
      // This refusal must not lead back here.
      if (requestId) void app.get(Mailer).broken();
    },
  },
});

@Module({ imports: [resilience, ScheduleModule.forRoot()], controllers: [Orders], providers: [Mailer] })
class AppModule {}

const logger = {
  log: ignore,
  error: () => void (seen.logged += 1),
  warn: (line: string) => void (seen.warnings += Number(line.includes('nobody awaited'))),
};
const app = await NestFactory.create(AppModule, { logger, forceCloseConnections: true });
await app.listen(0, '127.0.0.1');
const get = async (path: string): Promise<number> =>
  (await fetch(`${await app.getUrl()}/${path}`, { headers: { 'x-request-id': 'order-1' } })).status;

const status = await get('ours');
if (handlers !== 'handlers') for (const error of ['refusal', 'timeout']) await get(`replaced/${error}`);
while (seen.alerts.length < EXPECTED_ALERTS) await sleep(5);
const report = { status, alerts: seen.alerts.toSorted(), logged: seen.logged, warnings: seen.warnings };
await new Promise((resolve) => process.send!(report, resolve));

if (ending === 'in a request') await get('other');
if (ending === 'in place of ours') await get('replaced/refusal');
if (ending === 'in a script') void app.get(Mailer).broken();
await sleep(20);
await app.close();
process.send!('closed');
