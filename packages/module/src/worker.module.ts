import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Consumers } from '../../consumers/src/internal.js';
import { Runtime } from '../../core/src/internal.js';
import { JobsLifecycle } from '../../jobs/src/internal.js';
import { closeFirst } from '../../nest/src/internal.js';

/** Jobs and events use the app's providers, so the worker starts after all of them, and both have drained before any is destroyed. */
@Module({})
export class WorkerModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(JobsLifecycle) private readonly host: JobsLifecycle,
    @Inject(Consumers) private readonly consumers: Consumers,
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    closeFirst(modules, WorkerModule);
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.host.queue?.startWorking();
    this.runtime.dependencies.hasStarted = true;
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all([this.host.queue?.stopWorking(), this.consumers.drain()]);
  }
}
