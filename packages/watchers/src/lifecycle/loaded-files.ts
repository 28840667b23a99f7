import { existsSync, readFileSync, realpathSync } from 'node:fs';
import Module, { createRequire } from 'node:module';
import { join } from 'node:path';
import { type Stop, wrap } from '../../../platform/src/internal.js';
import type { WatchedFile } from '../base/watcher.js';

const PACKAGE_ROOT = /^(.*\/node_modules\/(?:@[^/]+\/)?[^/]+)\/(.+)$/;

const requireFromApp = (): NodeJS.Require => createRequire(join(process.cwd(), 'app.js'));

/** Finds the files that watchers want among those that the app has loaded, or loads later. */
export class LoadedFiles {
  private readonly require = requireFromApp();
  private readonly seen = new Set<string>();
  private readonly stopListening: Stop | undefined;

  constructor(
    private readonly files: readonly WatchedFile[],
    private readonly onFound: (file: WatchedFile, exports: unknown) => void,
  ) {
    this.stopListening = wrap<NodeJS.Module>(Module.prototype, 'load', (module, args, load) => {
      const result = load.apply(module, args);
      this.offer(module.filename, () => module.exports);
      return result;
    });
  }

  /** Jest has a module loader of its own, which bypasses `Module.prototype.load`. */
  get isNotifiedOfLoads(): boolean {
    return Reflect.get(Module, '_cache') === this.require.cache && !('JEST_WORKER_ID' in process.env);
  }

  scan(): void {
    const { cache } = this.require;
    for (const path of Object.keys(cache))
      if (!this.seen.has(path) && cache[path]?.loaded) this.offer(path, () => cache[path]?.exports);
  }

  /** The installed ESM builds of these files. A package that the app needs only for development is left alone. */
  esmBuildsOf(files: readonly WatchedFile[]): string[] {
    const { dependencies = {}, devDependencies = {} } = manifestAt(process.cwd());
    return files.flatMap((file) => {
      const { package: name, esmPaths } = file;
      if (!esmPaths || (name in devDependencies && !(name in dependencies))) return [];
      const root = (this.require.resolve.paths(name) ?? []).map((each) => join(each, name)).find(existsSync);
      const paths = root ? esmPaths.map((path) => join(realpathSync(root), path)) : [];
      return paths.filter(
        (path) => existsSync(path) && !this.seen.has(path) && filesAt(path, [file]).length > 0,
      );
    });
  }

  /** `require` gives the same module as the app's `import`. It throws where Node cannot do that. */
  requireEsm(path: string): true {
    const exports: unknown = this.require(path);
    this.offer(path, () => exports);
    return true;
  }

  offer(path: string, exportsOf: () => unknown): void {
    if (this.seen.has(path)) return;
    this.seen.add(path);
    for (const file of filesAt(path, this.files)) this.onFound(file, exportsOf());
  }

  stop(): void {
    this.stopListening?.();
  }
}

/** The package is known by its manifest, so that a copy under an alias is found too. */
function filesAt(fullPath: string, files: readonly WatchedFile[]): WatchedFile[] {
  const path = fullPath.replaceAll('\\', '/');
  const [, root, inside = ''] = PACKAGE_ROOT.exec(path) ?? [];
  return files.filter((file) => {
    if (file.mayBeCopied) return file.path.test(path);
    if (!root || !file.path.test(inside)) return false;
    const { name, version } = manifestAt(root);
    const major = Number.parseInt(version ?? '');
    return name === file.package && major >= file.majors[0] && major <= file.majors[1];
  });
}

interface Manifest {
  readonly name?: string;
  readonly version?: string;
  readonly dependencies?: object;
  readonly devDependencies?: object;
}

function manifestAt(root: string): Manifest {
  try {
    return JSON.parse(readFileSync(`${root}/package.json`, 'utf8')) as object;
  } catch {
    return {};
  }
}
