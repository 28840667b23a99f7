// Makes credits with `runOnce`, as jobs, keyed requests and events. Its own pool goes through the drill's proxy.
import { Body, Controller, Get, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, Payload, Transport } from '@nestjs/microservices';
import {
  Consumer,
  DeadLetters,
  Idempotent,
  ResilienceModule,
  ResilienceService,
  Retry,
} from 'nestjs-breakwater';
import { postgresJobs, postgresStore } from 'nestjs-breakwater/postgres';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { DataSource } from 'typeorm';

export interface Credit {
  readonly id: number;
  readonly way: 'job' | 'request' | 'event';
}

const [connection, proxiedUrl, brokerUrl] = process.argv.slice(2) as [string, string, string];
const dataSource = await new DataSource({ type: 'postgres', url: proxiedUrl }).initialize();

@Injectable()
class Bank {
  constructor(private readonly resilience: ResilienceService) {}

  /** The table has no unique key, so only the note keeps a credit from being made twice. */
  credit({ id, way }: Credit): Promise<Credit> {
    return dataSource.transaction(async (manager) => {
      await manager.query('insert into commits values ($1)', [way]);
      return this.resilience.runOnce(
        (sql, values) => manager.query(sql, values),
        async () => {
          await manager.query('insert into credits select $1, $2 from pg_sleep(0.02)', [id, way]);
          return { id, way };
        },
      );
    });
  }

  @Tool('credit', { idempotent: true })
  asJob(credit: Credit): Promise<Credit> {
    return this.credit(credit);
  }
}

@Controller()
class Credits {
  constructor(
    private readonly bank: Bank,
    private readonly tools: ToolExecutor,
    private readonly resilience: ResilienceService,
    private readonly deadLetters: DeadLetters,
  ) {}

  @Post('job')
  async submit(@Body() credit: Credit): Promise<Credit> {
    await this.tools.submit('credit', credit, { ticket: `credit-${credit.id}` });
    return credit;
  }

  @Post('request')
  @Idempotent({ scope: false, required: true })
  @Retry({ idempotent: true })
  asRequest(@Body() credit: Credit): Promise<Credit> {
    return this.bank.credit(credit);
  }

  @EventPattern('credit')
  @Consumer()
  @Retry({ idempotent: true })
  async asEvent(@Payload() credit: Credit): Promise<void> {
    await this.bank.credit(credit);
  }

  @Get('jobs')
  async jobs(): Promise<{ backlog: number; dead: number }> {
    return { backlog: await this.resilience.countBacklog(), dead: await this.deadLetters.count() };
  }
}

@Module({
  imports: [
    ResilienceModule.forRoot({
      store: postgresStore({ connection, prefix: 'bank' }),
      jobs: postgresJobs({ connection, prefix: 'bank', lockDuration: '2s' }),
      idempotency: { lease: '2s' },
    }),
    ToolsModule.register(),
  ],
  controllers: [Credits],
  providers: [Bank],
})
class App {}

process.on('disconnect', () => process.exit());
const app = await NestFactory.create(App, { logger: false });
const options = { urls: [brokerUrl], queue: 'credits', noAssert: true, noAck: false, prefetchCount: 10 };
app.connectMicroservice({ transport: Transport.RMQ, options }, { inheritAppConfig: true });
await app.listen(0, '127.0.0.1');
await app.startAllMicroservices();
process.send?.(await app.getUrl());
