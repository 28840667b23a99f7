import { nodeProcess } from '../../../platform/src/internal.js';
import type { Watcher } from '../base/watcher.js';
import { watchBuiltInWaits } from './built-in-waits.js';

/** A lookup counts as part of connecting, since an unwatched client may send as soon as it has the address. */
export const dnsWatcher: Watcher = {
  name: 'dns',
  start(watch) {
    const dns = nodeProcess.getBuiltinModule('node:dns');
    watchBuiltInWaits(watch, {
      name: { seen: 'a name lookup' },
      kind: 'connecting',
      functions: /^(lookup|resolve\w*|reverse)$/,
      withCallbacks: [dns, dns.Resolver.prototype],
      withPromises: [dns.promises, dns.promises.Resolver.prototype],
    });
  },
};
