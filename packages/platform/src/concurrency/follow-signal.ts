interface Followers {
  readonly callbacks: Set<() => void>;
  readonly notify: () => void;
}

const followersBySignal = new WeakMap<AbortSignal, Followers>();

/**
 * Calls `onAbort` when the signal aborts, and returns the function that stops following.
 * All calls under one signal share one listener, since Node warns at eleven.
 */
export function followSignal(signal: AbortSignal, onAbort: () => void): () => void {
  let followers = followersBySignal.get(signal);
  if (!followers) {
    const callbacks = new Set<() => void>();
    followers = { callbacks, notify: () => callbacks.forEach((callback) => callback()) };
    followersBySignal.set(signal, followers);
  }

  const { callbacks, notify } = followers;
  if (callbacks.size === 0) signal.addEventListener('abort', notify);
  callbacks.add(onAbort);
  return () => {
    if (callbacks.delete(onAbort) && callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}
