import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { closeFirst } from '../compat/first-to-close.js';
import { JobsLifecycle } from './jobs-lifecycle.js';

/** Jobs use the app's providers, so the worker starts after all of them, and has drained before any is destroyed. */
@Module({})
export class WorkerModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(JobsLifecycle) private readonly host: JobsLifecycle,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    closeFirst(modules, WorkerModule);
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.host.queue?.startWorking();
  }

  async onModuleDestroy(): Promise<void> {
    await this.host.queue?.stopWorking();
  }
}
