import type {
  OnApplicationBootstrap,
  OnApplicationShutdown,
  OnModuleDestroy,
  OnModuleInit,
} from '@nestjs/common';
import { effectiveSettingsOf, missingQueue } from '../../../core/src/internal.js';
import type { Binder } from '../binding/binder.js';
import type { DeadLetters } from './dead-letters.js';
import type { AttachedJobs } from './jobs.js';

/** Ties the app's queue, if it has one, to the app's life. */
export class QueueHost
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(
    readonly queue: AttachedJobs | undefined,
    private readonly binder: Binder,
  ) {}

  /** In an app with no queue, each of its methods says so. */
  get deadLetters(): DeadLetters {
    const letters = (): DeadLetters => {
      if (!this.queue) throw missingQueue('DeadLetters');
      return this.queue.deadLetters;
    };
    return {
      list: async (page) => letters().list(page),
      count: async () => letters().count(),
      replay: async (id) => letters().replay(id),
      discard: async (id) => letters().discard(id),
    };
  }

  onModuleInit(): void {
    const deferring = this.binder
      .providedMethods()
      .filter(({ operation }) => effectiveSettingsOf(operation).fallbacks.includes('defer'));
    if (this.queue) this.queue.register(deferring);
    else if (deferring[0]) throw missingQueue(`@Fallback on ${deferring[0].operation.name}`);
  }

  onApplicationBootstrap(): void {
    this.queue?.startWorking();
  }

  async onModuleDestroy(): Promise<void> {
    await this.queue?.stopWorking();
  }

  // Last, since the requests that are draining may still submit.
  async onApplicationShutdown(): Promise<void> {
    await this.queue?.close();
  }
}
