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
  watch.wrap(prototype, 'dispatch', (dispatcher, args, dispatch) =>
    dials.withSignal(read(args[0], 'signal'), () => dispatch.apply(dispatcher, args)),
  );
}
