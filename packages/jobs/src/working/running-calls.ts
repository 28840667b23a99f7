import { LRUCache } from '../../../platform/src/internal.js';
import type { Ending } from '../../../tools/src/internal.js';

const MAX_TRACKED = 10_000;

/** The queued calls whose methods are running in this process, including those that a timeout or an abort gave up. */
export class RunningCalls {
  private readonly calls = new LRUCache<string, { readonly since: number }>({ max: MAX_TRACKED });

  /** When the method under this key began, if it is still running. */
  runningSince(key: string): number | undefined {
    return this.calls.get(key)?.since;
  }

  async track(key: string, invoke: () => Promise<Ending>): Promise<Ending> {
    this.calls.set(key, { since: Date.now() });
    const ending = await invoke();
    if (!ending.ok && ending.stillRunning) void ending.stillRunning.then(() => this.calls.delete(key));
    else this.calls.delete(key);
    return ending;
  }
}
