import type { DeferredCalls, Runtime } from '../../../core/src/internal.js';
import type { OpenStore } from '../journal/queue-connection.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { AppServices } from '../steps/app-services.js';
import { DurableQueue } from './durable-queue.js';

/** A queue: `bullJobs()`, `postgresJobs()` or `memoryJobs()`. It holds no connection, so one value may serve several apps. */
export interface Jobs extends DeferredCalls {
  attach(host: AppServices): DurableQueue;
}

/** Makes the value of `forRoot({ jobs })` from a store. Each app opens the store for itself, on first use. */
export function createJobs(settings: JobsSettings, openStore: OpenStore): Jobs {
  const queues = new WeakMap<Runtime, DurableQueue>();
  return {
    attach(host) {
      const queue = new DurableQueue(host, settings, openStore);
      queues.set(host.runtime, queue);
      return queue;
    },
    defer: (call, args, tenant) => queues.get(call.operation.runtime)!.defer(call, args, tenant),
  };
}
