// The app of the outage drill, which has no decorator of ours. It runs in a process of its own, as one of three variants.
import { Controller, Get, HttpCode, Module, Param, Post, Put } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ResilienceModule } from 'nestjs-breakwater';
import { type Client, CLIENTS, type DependencyName } from './clients.js';
import type { Variant } from './play-scene.js';

/** The time after which protection gives up on a frozen server. */
const DRIVER_TIMEOUT_MS = 5_000;

const variant = process.argv[2] as Variant;

@Controller(':dependency')
class OrdersController {
  private readonly clients: Partial<Record<DependencyName, Client>> = {};

  /** Each scene gets a new client, so that none suffers from the scene before. */
  @Put(':port')
  connect(@Param('dependency') dependency: DependencyName, @Param('port') port: string): void {
    this.clients[dependency]?.close();
    const timeout = variant === 'timeouts' ? DRIVER_TIMEOUT_MS : undefined;
    this.clients[dependency] = CLIENTS[dependency](Number(port), timeout);
  }

  @Get()
  async read(@Param('dependency') dependency: DependencyName): Promise<void> {
    await this.clients[dependency]!.read();
  }

  @Post(':kind/:id')
  @HttpCode(200)
  async write(
    @Param('dependency') dependency: DependencyName,
    @Param('kind') kind: 'write' | 'transaction',
    @Param('id') id: string,
  ): Promise<void> {
    await this.clients[dependency]![kind](id);
  }
}

@Module({
  imports: variant === 'protected' ? [ResilienceModule.forRoot({ protectClients: true })] : [],
  controllers: [OrdersController],
})
class App {}

const app = await NestFactory.create(App, new FastifyAdapter(), { logger: false });
await app.listen(0, '127.0.0.1');
process.on('disconnect', () => process.exit());
process.send!(Number(new URL(await app.getUrl()).port));
