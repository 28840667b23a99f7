import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { DelayedCalls, Runtime } from '../../core/src/internal.js';
import { closeFirst, FeatureHost } from '../../nest/src/internal.js';

/** Jobs and events use the app's providers, so features start work after all of them, and drain before any is destroyed. */
@Module({})
export class WorkerModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(FeatureHost) private readonly features: FeatureHost,
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    closeFirst(modules, WorkerModule);
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.features.callHook('startWorking');
    this.runtime.dependencies.hasStarted = true;
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all([this.features.callHook('drain'), this.runtime.stateOf(DelayedCalls).drain()]);
  }
}
