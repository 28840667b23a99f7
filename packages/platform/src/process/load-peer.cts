// CommonJS in both builds, since only `require` can load an optional peer at once, and under Jest too.

/** The app's own copy of an optional peer, if it has one. */
export function loadPeer(name: string): unknown {
  try {
    return require(name);
  } catch {
    return undefined;
  }
}
