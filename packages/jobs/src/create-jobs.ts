import type { Runtime } from '../../core/src/internal.js';
import { DurableQueue, type JobsSettings, type OpenStore } from '../../durable/src/internal.js';
import type { Jobs } from './jobs.js';

/** Makes the value of `forRoot({ jobs })` from a store. Each app opens the store for itself, on first use. */
export function createJobs(settings: JobsSettings, openStore: OpenStore): Jobs {
  const queues = new WeakMap<Runtime, DurableQueue>();
  return {
    attach(host) {
      const queue = new DurableQueue(host, settings, openStore);
      queues.set(host.runtime, queue);
      return queue;
    },
    defer: (call, args) => queues.get(call.operation.runtime)!.defer(call, args),
  };
}
