import { callMethod, declaring, read } from '../../../platform/src/internal.js';
import { UNDICI, type Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter } from '../adapter/client-adapter.js';
import { HttpDials } from './http-dials.js';
import { canRedial } from './redial.js';

/**
 * The adapter of `fetch` holds the connections of every copy of undici. But undici's own `request` ignores its signal
 * until it has a connection, so this one lets that signal end the hold.
 */
export const undiciAdapter: ClientAdapter = (protection) => ({
  name: 'undici',
  files: [
    {
      ...UNDICI,
      path: /^index\.js$/,
      watch(undici, watch) {
        if (!canRedial()) return protection.noteUnsupported('undici');
        // The global dispatcher belongs to Node's own copy if `fetch` was used first.
        for (const dispatcher of [
          read(undici, 'Agent', 'prototype'),
          callMethod(undici, 'getGlobalDispatcher'),
        ])
          passSignal(declaring(dispatcher, 'dispatch'), HttpDials.of(protection), watch);
      },
    },
  ],
});

function passSignal(prototype: object | undefined, dials: HttpDials, watch: Watch): void {
  watch.wrap(prototype, 'dispatch', (dispatcher, args, dispatch) => {
    const signal = read(args[0], 'signal');
    if (!(signal instanceof AbortSignal) || dials.signal) return dispatch.apply(dispatcher, args);
    const set = (): void => void (dials.signal = signal);
    const clear = (): void => void (dials.signal = undefined);
    // For a streamed body undici dials in a microtask, which then lies between these two.
    const mayDialLater = typeof read(args[0], 'body') === 'object';
    if (mayDialLater) queueMicrotask(set);
    set();
    try {
      return dispatch.apply(dispatcher, args);
    } finally {
      clear();
      if (mayDialLater) queueMicrotask(clear);
    }
  });
}
