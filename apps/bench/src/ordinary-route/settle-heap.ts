// On Node 20, the moments at which the collector runs during boot decide two things for the life of a process.
// Any import shifts those moments, so each setup is brought to the same state before it is timed.
import { executionAsyncResource } from 'node:async_hooks';

/** A full collection that finds no tick object alive leaves `process.nextTick` slow. This one is kept, to spare them all. */
export const keptTick = await new Promise<object>((resolve) =>
  process.nextTick(() => resolve(executionAsyncResource())),
);

/** Express reads a route's parameter more slowly if its name has reached the old space before the first request. */
export function settleHeap(): void {
  gc!();
}
