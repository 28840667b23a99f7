import { pathToFileURL } from 'node:url';
import { nodeProcess, processWide } from '../../../platform/src/internal.js';
import { LoadedFiles } from './loaded-files.js';
import { Watch } from './watch.js';
import type { AsyncContext, Watcher } from './watcher.js';

/** Watchers that start and stop together, and that all the apps of a process share. */
class WatcherGroup {
  users = 0;
  private readonly watches: ReadonlyMap<Watcher, Watch>;
  private readonly loaded: LoadedFiles | undefined;
  private readonly own: Watch;

  constructor(watchers: readonly Watcher[], context: AsyncContext) {
    this.watches = new Map(watchers.map((watcher) => [watcher, new Watch(context)]));
    this.own = new Watch(context);
    for (const [watcher, watch] of this.watches) unlessItFails(() => watcher.start?.(watch));

    const files = watchers.flatMap((watcher) => watcher.files ?? []);
    if (files.length === 0) return;
    this.loaded = new LoadedFiles(files, (file, exports) => {
      const watcher = watchers.find((each) => each.files?.includes(file))!;
      unlessItFails(() => file.watch(exports, this.watches.get(watcher)!));
    });
    // A driver that an ORM loads late connects before it does anything else.
    if (!this.loaded.hearsOfLoads)
      this.own.listen(
        'net.client.socket',
        rationed(() => this.scan()),
      );
  }

  get active(): string[] {
    return [...this.watches].filter(([, watch]) => watch.isActive).map(([{ name }]) => name);
  }

  scan(): void {
    this.loaded?.scan();
  }

  inspect(object: object): void {
    for (const [watcher, watch] of this.watches) unlessItFails(() => watcher.inspect?.(object, watch));
  }

  noteBuiltIns(): void {
    for (const [watcher, watch] of this.watches) unlessItFails(() => watcher.onBuiltInLoaded?.(watch));
  }

  /** Looks for the ESM builds of the clients that were not found otherwise. Returns those that `require` cannot give. */
  findImported(): string[] {
    const { loaded } = this;
    const wanted = [...this.watches].flatMap(([{ files = [] }, watch]) => (watch.isActive ? [] : files));
    const paths = unlessItFails(() => loaded?.importedOf(wanted)) ?? [];
    return paths.filter((path) => !unlessItFails(() => (loaded?.offerImported(path), true)));
  }

  async importAgain(path: string): Promise<void> {
    const exports: unknown = await import(pathToFileURL(path).href).catch(() => undefined);
    if (exports && this.users > 0) this.loaded?.offer(path, () => exports);
  }

  stop(): void {
    this.loaded?.stop();
    for (const watch of [this.own, ...this.watches.values()]) watch.stop();
  }
}

const MAX_SCANS_A_SECOND = 20;

/** Under Jest a scan takes milliseconds, which a test that opens many connections must not pay for each. */
function rationed(scan: () => void): () => void {
  let [second, scans] = [0, 0];
  return () => {
    const present = Math.floor(nodeProcess.uptime());
    [second, scans] = [present, present === second ? scans + 1 : 1];
    if (scans <= MAX_SCANS_A_SECOND) scan();
  };
}

/** A client that cannot be watched is left unwatched, which costs retries and breaks nothing. */
function unlessItFails<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

const builtInsLoaded = (): number =>
  (nodeProcess as unknown as { moduleLoadList: string[] }).moduleLoadList.length;

/** One app's use of the watchers. Each group starts for the first app that wants it, and stops after the last. */
export class Watching {
  private readonly running = processWide('watcher-groups', () => new Map<string, WatcherGroup>());
  private readonly groups = new Map<string, WatcherGroup>();
  private builtIns = 0;

  constructor(wanted: Readonly<Record<string, readonly Watcher[]>>, context: AsyncContext) {
    for (const [name, watchers] of Object.entries(wanted)) {
      const group = this.running.get(name) ?? new WatcherGroup(watchers, context);
      group.users += 1;
      group.scan();
      this.running.set(name, group);
      this.groups.set(name, group);
    }
  }

  /** The watchers whose client is loaded, in a version that they know. */
  get active(): string[] {
    this.catchUp();
    return [...this.groups.values()].flatMap((group) => (group.scan(), group.active));
  }

  /** Nothing announces a built-in module, such as `node:sqlite`, so this is asked before each call. */
  catchUp(): void {
    if (this.builtIns === builtInsLoaded()) return;
    this.builtIns = builtInsLoaded();
    for (const group of this.groups.values()) group.noteBuiltIns();
  }

  /** For an app with no providers to look through. */
  findImported(): void {
    for (const group of this.groups.values()) group.findImported();
  }

  /** Finds the clients among these objects, and then those that the app keeps elsewhere. */
  async findClients(objects: Iterable<object>): Promise<void> {
    const groups = [...this.groups.values()];
    for (const group of groups) group.scan();
    for (const object of objects) for (const group of groups) group.inspect(object);
    for (const group of groups) for (const path of group.findImported()) await group.importAgain(path);
  }

  stop(): void {
    for (const [name, group] of this.groups) {
      if (--group.users > 0) continue;
      this.running.delete(name);
      group.stop();
    }
    this.groups.clear();
  }
}
