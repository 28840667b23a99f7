import { processWide } from '../../process/process-wide.js';
import type { Stop, WatchContext, Watcher } from './watcher.js';

interface Running {
  users: number;
  readonly stops: readonly Stop[];
}

/** Starts each watcher for the first app that wants it, and stops it after the last. */
export class Watching {
  /** The watchers whose client is installed. */
  readonly active: readonly string[];
  private readonly running = processWide('watchers', () => new Map<string, Running>());
  private names: readonly string[];

  constructor(watchers: readonly Watcher[], context: WatchContext) {
    for (const watcher of watchers) {
      const running = this.running.get(watcher.name) ?? { users: 0, stops: watcher.start(context) };
      running.users += 1;
      this.running.set(watcher.name, running);
    }
    this.names = watchers.map(({ name }) => name);
    this.active = this.names.filter((name) => this.running.get(name)?.stops.length);
  }

  stop(): void {
    for (const name of this.names) {
      const running = this.running.get(name)!;
      if (--running.users > 0) continue;
      this.running.delete(name);
      for (const stop of running.stops) stop();
    }
    this.names = [];
  }
}
