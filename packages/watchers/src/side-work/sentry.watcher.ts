import { callMethod, declaring, isObject, read } from '../../../platform/src/internal.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const FLUSHING = { seen: "a wait for Sentry's reports" };

/** A report to Sentry is no part of the method's work. Sentry is set up before the app, and is looked for at its start. */
export const sentryWatcher: Watcher = {
  name: 'sentry',
  start: watchClients,
  inspect: (_object, watch) => watchClients(watch),
};

/** Each version of the SDK, whether ESM, CommonJS or bundled, keeps its client in one global. */
function watchClients(watch: Watch): void {
  for (const sdk of Object.values(read(globalThis, '__SENTRY__') ?? {})) {
    const client = callMethod(read(sdk, 'defaultCurrentScope'), 'getClient');
    if (!isObject(client)) continue;
    watch.wrap(declaring(client, 'sendEnvelope'), 'sendEnvelope', (self, args, send) =>
      watch.context.hide(() => send.apply(self, args)),
    );
    watch.wrapAsStep(declaring(client, 'flush'), 'flush', FLUSHING, 'wait');
  }
}
