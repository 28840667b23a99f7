import type { AsyncContext } from './async-context.js';

/** All that a runtime knows of the code that fills its ledgers. */
export interface RunningWatchers {
  /** The names of the watchers whose client is loaded, in a version that they support. */
  readonly active: string[];
  /** Runs before each call, since Node does not announce that a built-in such as `node:sqlite` has loaded. */
  checkBuiltIns(): void;
  /** Finds the clients among these objects, and then those that the app keeps elsewhere. */
  findClients(objects: Iterable<object>): Promise<void>;
  stop(): void;
}

/** Returns `undefined` if this process cannot be watched. */
export type StartWatchers = (context: AsyncContext) => RunningWatchers | undefined;
