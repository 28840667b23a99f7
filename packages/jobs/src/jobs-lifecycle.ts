import type { ResilienceSnapshot } from '../../core/src/index.js';
import { effectiveSettingsOf, missingQueue } from '../../core/src/internal.js';
import type { DurableQueue } from '../../durable/src/internal.js';
import { ConfigurationError } from '../../errors/src/index.js';
import type { Binder, FeatureHooks } from '../../nest/src/internal.js';
import type { DeadLetters } from './dead-letters.js';

/** Ties the app's queue, if it has one, to the app's life. */
export class JobsLifecycle implements FeatureHooks {
  constructor(
    readonly queue: DurableQueue | undefined,
    private readonly binder: Binder,
  ) {}

  /** Throws if the app has no queue. `place` says what needs one. */
  queueFor(place: string): DurableQueue {
    if (!this.queue) throw missingQueue(place);
    return this.queue;
  }

  /** In an app with no queue, each method rejects with a configuration error. */
  get deadLetters(): DeadLetters {
    const refuse = (): Promise<never> => Promise.reject(missingQueue('DeadLetters'));
    const none = {
      list: refuse,
      get: refuse,
      count: refuse,
      replay: refuse,
      resolve: refuse,
      discard: refuse,
    };
    return this.queue?.deadLetters ?? none;
  }

  async onModuleInit(): Promise<void> {
    const deferring = this.binder
      .providedMethods()
      .filter(({ operation }) => effectiveSettingsOf(operation).fallbacks.includes('defer'));
    const names = new Set<string>();
    for (const provided of deferring) {
      const { name } = provided.operation;
      const place = `@Fallback on ${name}`;
      this.queueFor(place).defineMethod(provided);
      if (!provided.isSingleton) {
        throw new ConfigurationError(
          `${place}: a worker has no request to build this provider from; move the method to a singleton.`,
        );
      }
      if (names.has(name)) {
        throw new ConfigurationError(
          `${place}: two providers have this class name, so a worker could not tell them apart; rename one.`,
        );
      }
      names.add(name);
    }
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
