// CommonJS in both builds, since only `require` can load an optional peer at once, and under Jest too.

/** The app's own copy of a database driver, if it has one. */
export function loadDriver(name: string): unknown {
  try {
    return require(name);
  } catch {
    return undefined;
  }
}
