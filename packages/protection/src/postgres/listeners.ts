import type { EventEmitter } from 'node:events';
import type { Stop } from '../../../platform/src/internal.js';

type Listener = (value: unknown) => void;

const OURS = Symbol('protection');

/** Listens before all others, in place of an earlier app's listener. A connection may outlive many apps, as in tests. */
export function replaceListener<Value>(
  emitter: EventEmitter,
  event: string | symbol,
  listener: (value: Value) => void,
): void {
  for (const earlier of emitter.listeners(event))
    if (Object.hasOwn(earlier, OURS)) emitter.off(event, earlier as () => void);
  emitter.prependListener(event, Object.assign(listener, { [OURS]: true }));
}

/** Listens before all others. */
export function listen(emitter: EventEmitter, event: string, listener: Listener): Stop {
  emitter.prependListener(event, listener);
  return () => void emitter.off(event, listener);
}

/**
 * Listens in place of the present listeners, which are put back at the stop. Replacing `emit` for a while would
 * slow every later message of every connection, since V8 would then no longer inline it.
 */
export function divert(emitter: EventEmitter, event: string, listener: Listener): Stop {
  const others = emitter.rawListeners(event) as Listener[];
  const stop = listen(emitter.removeAllListeners(event), event, listener);
  return () => {
    for (const other of others.toReversed()) emitter.prependListener(event, other);
    stop();
  };
}
