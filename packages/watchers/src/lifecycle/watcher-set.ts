import { pathToFileURL } from 'node:url';
import type { AsyncContext } from '../../../ledger/src/internal.js';
import { nodeProcess } from '../../../platform/src/internal.js';
import { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { LoadedFiles } from './loaded-files.js';

const MAX_SCANS_PER_SECOND = 20;

/** The watchers of one process. They start and stop together, and all its apps share them. */
export class WatcherSet {
  users = 0;
  private readonly watches: ReadonlyMap<Watcher, Watch>;
  private readonly loaded: LoadedFiles;
  private readonly own: Watch;
  private builtInsSeen = 0;

  constructor(watchers: readonly Watcher[], context: AsyncContext) {
    this.watches = new Map(watchers.map((watcher) => [watcher, new Watch(context)]));
    this.own = new Watch(context);
    for (const [watcher, watch] of this.watches) ignoringErrors(() => watcher.start?.(watch));

    const files = watchers.flatMap((watcher) => watcher.files ?? []);
    this.loaded = new LoadedFiles(files, (file, exports) => {
      const watcher = watchers.find((each) => each.files?.includes(file))!;
      ignoringErrors(() => file.watch(exports, this.watches.get(watcher)!));
    });
    // A driver that an ORM loads late connects before it does anything else.
    const scan = throttled(() => this.scan());
    if (!this.loaded.isNotifiedOfLoads) this.own.listen('net.client.socket', scan);
  }

  get active(): string[] {
    this.checkBuiltIns();
    this.scan();
    return [...this.watches].filter(([, watch]) => watch.isActive).map(([{ name }]) => name);
  }

  isActive(name: string): boolean {
    return [...this.watches].some(([watcher, watch]) => watcher.name === name && watch.isActive);
  }

  scan(): void {
    this.loaded.scan();
  }

  checkBuiltIns(): void {
    const { length } = (nodeProcess as unknown as { moduleLoadList: string[] }).moduleLoadList;
    if (length === this.builtInsSeen) return;
    this.builtInsSeen = length;
    for (const [watcher, watch] of this.watches) ignoringErrors(() => watcher.onBuiltInLoaded?.(watch));
  }

  /** All is done before it returns, except for an ES module that `require` cannot load. */
  async findClients(objects: Iterable<object>): Promise<void> {
    this.scan();
    for (const object of objects)
      for (const [watcher, watch] of this.watches) ignoringErrors(() => watcher.inspect?.(object, watch));

    const missing = [...this.watches].flatMap(([{ files = [] }, watch]) => (watch.isActive ? [] : files));
    const paths = ignoringErrors(() => this.loaded.esmBuildsOf(missing)) ?? [];
    for (const path of paths.filter((each) => !ignoringErrors(() => this.loaded.requireEsm(each)))) {
      const exports: unknown = await import(pathToFileURL(path).href).catch(() => undefined);
      if (exports && this.users > 0) this.loaded.offer(path, () => exports);
    }
  }

  stop(): void {
    this.loaded.stop();
    for (const watch of [this.own, ...this.watches.values()]) watch.stop();
  }
}

/** Under Jest a scan takes milliseconds, which a test that opens many connections must not pay for each. */
function throttled(scan: () => void): () => void {
  let [second, scans] = [0, 0];
  return () => {
    const present = Math.floor(nodeProcess.uptime());
    [second, scans] = [present, present === second ? scans + 1 : 1];
    if (scans <= MAX_SCANS_PER_SECOND) scan();
  };
}

/** A client that cannot be watched is left unwatched, which costs retries and breaks nothing. */
function ignoringErrors<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
