import type { ResilienceSnapshot } from '../../core/src/index.js';
import { effectiveSettingsOf, missingQueue } from '../../core/src/internal.js';
import type { Binder, FeatureHooks } from '../../nest/src/internal.js';
import type { DeadLetters } from './dead-letters.js';
import type { AttachedJobs } from './jobs.js';

/** Ties the app's queue, if it has one, to the app's life. */
export class JobsLifecycle implements FeatureHooks {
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
      get: async (id) => letters().get(id),
      count: async () => letters().count(),
      replay: async (id) => letters().replay(id),
      discard: async (id) => letters().discard(id),
    };
  }

  async onModuleInit(): Promise<void> {
    const deferring = this.binder
      .providedMethods()
      .filter(({ operation }) => effectiveSettingsOf(operation).fallbacks.includes('defer'));
    if (this.queue) this.queue.register(deferring);
    else if (deferring[0]) throw missingQueue(`@Fallback on ${deferring[0].operation.name}`);
    await this.queue?.check();
  }

  async startWorking(): Promise<void> {
    await this.queue?.startWorking();
  }

  snapshot(): Partial<ResilienceSnapshot> {
    const outbox = this.queue?.outbox;
    return { hasQueue: this.queue !== undefined, ...(outbox && { outbox }) };
  }

  async drain(): Promise<void> {
    await this.queue?.stopWorking();
  }

  // Last, since the requests that are draining may still submit.
  async onApplicationShutdown(): Promise<void> {
    await this.queue?.close();
  }
}
