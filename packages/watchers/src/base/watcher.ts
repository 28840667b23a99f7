import type { Watch } from './watch.js';

/** Writes what one kind of client does into the ledger. It changes no result, and throws nothing. */
export interface Watcher {
  readonly name: string;
  /** For Node's own modules, and for channels. */
  start?(watch: Watch): void;
  /** The files that it wraps, in every copy of them that the app loads. */
  readonly files?: readonly WatchedFile[];
  /** Gets each object that the app's providers hold, to find a client whose classes no loaded file exports. */
  inspect?(object: object, watch: Watch): void;
  /** Runs when Node has loaded more of its own modules. */
  onBuiltInLoaded?(watch: Watch): void;
}

/** One file of a package. */
export interface WatchedFile {
  readonly package: string;
  /** The oldest and the newest major version. Any other is left unwatched. */
  readonly majors: readonly [number, number];
  /** From the package's root. */
  readonly path: RegExp;
  /** Where the file may be in the package's ESM build. Node lists no ES modules, so we load it to wrap it. */
  readonly esmPaths?: readonly string[];
  /** A generator or a bundler's user copies it out of its package, so it is known by its path alone. */
  readonly mayBeCopied?: boolean;
  watch(exports: unknown, watch: Watch): void;
}
