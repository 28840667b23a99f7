import type { Consumers } from '../../consumers/src/internal.js';
import type { ResilienceSnapshot } from '../../core/src/index.js';
import { type Runtime, snapshotOf } from '../../core/src/internal.js';
import type { JobsLifecycle } from '../../jobs/src/internal.js';

/** The policies' snapshot, with the parts that only a Nest app has. */
export function appSnapshot(runtime: Runtime, { queue }: JobsLifecycle, all: Consumers): ResilienceSnapshot {
  const consumers = all.snapshot();
  return {
    ...snapshotOf(runtime, queue !== undefined),
    ...(queue?.outbox && { outbox: queue.outbox }),
    ...(consumers && { consumers }),
  };
}
