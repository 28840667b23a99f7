import { isObject, read } from '../../../platform/src/internal.js';
import { CONNECTION_WAIT } from '../base/connection-steps.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { asBodyRead, BODY_METHODS, watchBodies } from './fetch-bodies.js';

export const UNDICI = { package: 'undici', majors: [6, 8] } as const;

/** What undici from npm has beyond its channels: pools that queue, and bodies of its own. */
export const undiciWatcher: Watcher = {
  name: 'undici',
  files: [
    { ...UNDICI, path: /^lib\/dispatcher\/dispatcher-base\.js$/, watch: watchQueues },
    {
      ...UNDICI,
      path: /^lib\/web\/fetch\/response\.js$/,
      watch: (exports, watch) => watchBodies(read(exports, 'Response', 'prototype') as object, watch),
    },
    {
      ...UNDICI,
      path: /^lib\/api\/readable\.js$/,
      watch(exports, watch) {
        const body = read(exports, 'Readable', 'prototype') ?? read(exports, 'prototype');
        watch.wrap(body, [...BODY_METHODS, 'dump'], asBodyRead(watch));
      },
    },
  ],
};

/** A full pool sends a request later, in the context of whichever other request has just ended. */
function watchQueues(exports: unknown, watch: Watch): void {
  /** By the options of a request that waits: runs its dispatch where it was asked for. */
  const waiting = new WeakMap<object, (dispatch: () => unknown) => unknown>();
  const queued = (dispatcher: object): number => Number(read(dispatcher, 'stats', 'queued') ?? 0);

  watch.wrap(read(exports, 'prototype'), 'dispatch', (dispatcher, args, original) => {
    const [options] = args;
    const dispatch = (): unknown => original.apply(dispatcher, args);
    if (!isObject(options)) return dispatch();
    const resume = waiting.get(options);
    waiting.delete(options);
    if (resume) return resume(dispatch);

    const before = queued(dispatcher);
    const result = dispatch();
    if (queued(dispatcher) > before) {
      const wait = watch.step(CONNECTION_WAIT, 'wait');
      const resumeHere = (later: () => unknown): unknown => {
        wait?.end();
        return later();
      };
      waiting.set(options, watch.context.bind(resumeHere));
    }
    return result;
  });
}
