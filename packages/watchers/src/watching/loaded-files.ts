import { readFileSync } from 'node:fs';
import Module, { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { processWide, type Stop, wrap } from '../../../platform/src/internal.js';
import type { WatchedFile } from './watcher.js';

const PACKAGE_ROOT = /^(.*\/node_modules\/(?:@[^/]+\/)?[^/]+)\/(.+)$/;

const requireFromApp = (): NodeJS.Require => createRequire(join(process.cwd(), 'app.js'));

/** Finds the files that watchers want among those that the app has loaded, or loads later. It loads none itself. */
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

  /** Jest loads modules by itself, and tells nobody. */
  get hearsOfLoads(): boolean {
    return Reflect.get(Module, '_cache') === this.require.cache && !('JEST_WORKER_ID' in process.env);
  }

  scan(): void {
    const { cache } = this.require;
    for (const path of Object.keys(cache))
      if (!this.seen.has(path) && cache[path]?.loaded) this.offer(path, () => cache[path]?.exports);
  }

  /** The ESM files, among these, that the app has imported. */
  importedOf(files: readonly WatchedFile[]): string[] {
    const installed = files.filter((file) => file.mayBeEsm && this.isInstalled(file.package));
    if (installed.length === 0) return [];
    const imported = processWide('imported-files', () => listScripts(this.require));
    return imported.filter((path) => !this.seen.has(path) && filesAt(path, installed).length > 0);
  }

  /** `require` gives the very module that was imported. */
  offerImported(path: string): void {
    const exports: unknown = this.require(path);
    this.offer(path, () => exports);
  }

  offer(path: string, exportsOf: () => unknown): void {
    if (this.seen.has(path)) return;
    this.seen.add(path);
    for (const file of filesAt(path, this.files)) this.onFound(file, exportsOf());
  }

  stop(): void {
    this.stopListening?.();
  }

  private isInstalled(name: string): boolean {
    try {
      return Boolean(this.require.resolve(name));
    } catch {
      return false;
    }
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

function manifestAt(root: string): { readonly name?: string; readonly version?: string } {
  try {
    return JSON.parse(readFileSync(`${root}/package.json`, 'utf8')) as object;
  } catch {
    return {};
  }
}

/** Only the debugger knows which ES modules are loaded. Asking it takes about 0.15 s, so that is done once at most. */
function listScripts(require: NodeJS.Require): string[] {
  const paths: string[] = [];
  if (!process.features.inspector) return paths;
  const { Session } = require('node:inspector') as typeof import('node:inspector');
  const session = new Session();
  session.connect();
  session.on('Debugger.scriptParsed', ({ params: { url, isModule } }) => {
    if (isModule && url.startsWith('file:///')) paths.push(fileURLToPath(url));
  });
  session.post('Debugger.enable');
  session.disconnect();
  return paths;
}
