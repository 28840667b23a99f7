import {
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import type { DeadLetters } from '../../core/src/jobs/dead-letters.js';
import type { JobQueue } from '../../core/src/jobs/jobs.js';
import { ConfigurationError } from '../../core/src/options/configuration-error.js';
import { Runtime } from '../../core/src/runtime/runtime.js';
import { Binder } from './binding/binder.js';
import { invokeMethod } from './binding/method-task.js';
import { FailureReporter } from './errors/failure-reporter.js';
import { MODULE_SETTINGS, type ModuleSettings } from './resilience.options.js';

/** Opens and closes the app's queue, and tells it of the methods that defer. */
@Injectable()
export class JobsHost
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  private queue: JobQueue | undefined;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) { jobs }: ModuleSettings,
    @Inject(FailureReporter) reporter: FailureReporter,
    @Inject(Binder) private readonly binder: Binder,
  ) {
    if (!jobs) return;
    runtime.jobs.connect = () =>
      (this.queue ??= jobs.open({
        runtime,
        answerTo: (error) => reporter.answerTo(error),
        alert: (error, label) => reporter.alert(error, label),
      }));
  }

  onModuleInit(): void {
    const { jobs } = this.runtime;
    for (const provided of this.binder.providedMethods().filter(({ operation }) => operation.defers)) {
      const { name, idempotent } = provided.operation;
      const place = `@Fallback on ${name}`;
      jobs.requireQueue(place);
      if (!provided.isSingleton) {
        throw new ConfigurationError(
          `${place}: a worker has no request to build this provider from; move the method to a singleton.`,
        );
      }
      if (jobs.find('method', name)) {
        throw new ConfigurationError(
          `${place}: two providers have this class name, so a worker could not tell them apart; rename one.`,
        );
      }
      jobs.registerTask('method', {
        name,
        idempotent,
        invoke: async (args, options) => (await invokeMethod(provided, args, options)).ending,
      });
    }
  }

  onApplicationBootstrap(): void {
    this.runtime.jobs.connect?.().startWorking();
  }

  async onModuleDestroy(): Promise<void> {
    this.runtime.closing.raise();
    await this.queue?.stopWorking();
  }

  // Last, since the requests that are draining may still submit.
  async onApplicationShutdown(): Promise<void> {
    await this.queue?.close();
  }
}

/** The injectable `DeadLetters`. In an app with no queue, each method says so. */
export function deadLettersOf({ jobs }: Runtime): DeadLetters {
  const letters = (): DeadLetters => jobs.queueFor('DeadLetters').deadLetters;
  return {
    list: async (page) => letters().list(page),
    count: async () => letters().count(),
    replay: async (id) => letters().replay(id),
    discard: async (id) => letters().discard(id),
  };
}
