import type { EventEmitter } from 'node:events';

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
