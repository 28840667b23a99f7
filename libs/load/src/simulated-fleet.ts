import { type INestApplication, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { DashboardModule } from 'nestjs-breakwater/dashboard';
import { redisStore } from 'nestjs-breakwater/redis';

/** Many whole apps in one process, each with its own connection to one Redis. The first serves the dashboard. */
export class SimulatedFleet {
  private readonly apps: INestApplication[] = [];
  private readonly clients: Redis[] = [];

  private constructor(private readonly names: readonly string[]) {}

  static async start(redisUrl: string, processes: number, operations: number): Promise<SimulatedFleet> {
    const fleet = new SimulatedFleet(Array.from({ length: operations }, (_, index) => `service-${index}`));
    for (let count = 0; count < processes; count++) await fleet.addApp(redisUrl);
    await fleet.apps[0]!.listen(0, '127.0.0.1');
    return fleet;
  }

  async dashboardUrl(): Promise<string> {
    return `${await this.apps[0]!.getUrl()}/breakwater`;
  }

  resilience(index: number): ResilienceService {
    return this.apps[index]!.get(ResilienceService);
  }

  /** Calls every operation of one app a few times. */
  async exercise(index: number): Promise<void> {
    const resilience = this.resilience(index);
    const answerSoon = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, Math.random() * 50));
    const calls = this.names.flatMap((name) => Array<string>(Math.ceil(Math.random() * 2)).fill(name));
    await Promise.allSettled(calls.map((name) => resilience.execute(name, answerSoon)));
  }

  async stop(): Promise<void> {
    for (const app of this.apps) await app.close();
    for (const client of this.clients) client.disconnect();
  }

  private async addApp(redisUrl: string): Promise<void> {
    const client = new Redis(redisUrl).on('error', () => undefined);
    const policies = Object.fromEntries(
      this.names.map((name) => [name, { circuitBreaker: {}, bulkhead: {} }]),
    );
    @Module({
      imports: [
        ResilienceModule.forRoot({ policies, store: redisStore(client, { prefix: 'fleet' }) }),
        DashboardModule.register({ guard: { canActivate: () => true }, actions: true }),
      ],
    })
    class AppModule {}
    this.clients.push(client);
    this.apps.push(
      await (await NestFactory.create(AppModule, { logger: false, forceCloseConnections: true })).init(),
    );
  }
}
