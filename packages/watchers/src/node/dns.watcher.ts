import { Step } from '../../../ledger/src/internal.js';
import { type Method, read } from '../../../platform/src/internal.js';
import { nodeBinding } from '../watching/node-binding.js';
import { ledgerUnlessExporting } from '../watching/telemetry.js';
import type { Watcher } from '../watching/watcher.js';

const LOOKUP = { seen: 'a name lookup' };

/** Every form of lookup makes a request object, and gives it an `oncomplete`. */
export const dnsWatcher: Watcher = {
  name: 'dns',
  start(watch) {
    const binding = nodeBinding('cares_wrap');
    for (const type of ['GetAddrInfoReqWrap', 'QueryReqWrap']) {
      const prototype = read(binding, type, 'prototype') as object;
      const earlier = Object.getOwnPropertyDescriptor(prototype, 'oncomplete');
      function set(this: object, complete: Method<object>): void {
        const ledger = ledgerUnlessExporting(watch.context);
        const step = ledger && new Step(ledger, LOOKUP, 'connecting');
        function value(this: object, ...args: unknown[]): unknown {
          step?.end();
          return complete.apply(this, args);
        }
        if (earlier?.set) earlier.set.call(this, value);
        else Object.defineProperty(this, 'oncomplete', { value, writable: true, configurable: true });
      }
      Object.defineProperty(prototype, 'oncomplete', { set, configurable: true });
      watch.isActive = true;
      watch.onStop(() => {
        if (Object.getOwnPropertyDescriptor(prototype, 'oncomplete')?.set !== set) return;
        if (earlier) Object.defineProperty(prototype, 'oncomplete', earlier);
        else Reflect.deleteProperty(prototype, 'oncomplete');
      });
    }
  },
};
