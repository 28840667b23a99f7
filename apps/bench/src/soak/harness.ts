import { setImmediate as nextTurn } from 'node:timers/promises';
import { type INestApplicationContext, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-breakwater';

export function startApp({ imports = [], providers }: ModuleMetadata): Promise<INestApplicationContext> {
  @Module({ imports: [ResilienceModule.forRoot(), ...imports], providers })
  class App {}

  return NestFactory.createApplicationContext(App, { logger: false });
}

/** The bytes that are still reachable. */
export async function liveHeap(): Promise<number> {
  await nextTurn();
  gc!();
  gc!();
  return process.memoryUsage().heapUsed;
}
