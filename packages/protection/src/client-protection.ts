import { asyncContext } from '../../core/src/internal.js';
import type { FeatureContext, FeatureHooks } from '../../nest/src/internal.js';
import { matchesPattern } from '../../options/src/internal.js';
import { splitAddress } from '../../platform/src/internal.js';
import { WatcherSet } from '../../watchers/src/internal.js';
import { ADAPTERS } from './adapter-list.js';
import type { Protection } from './adapter/client-adapter.js';
import type { ProtectClientsSettings } from './options/protection.options.js';

/** One app's `protectClients`. */
export class ClientProtection implements FeatureHooks {
  /** The clients that are loaded in a version that no adapter knows, by the names of their watchers. */
  readonly unsupported: string[] = [];
  private readonly adapters: WatcherSet;

  constructor(
    _app: FeatureContext,
    private readonly settings: ProtectClientsSettings,
  ) {
    const protection: Protection = {
      begin: () => undefined,
      noteAnswer: () => undefined,
      noteUnsupported: (client) => void this.unsupported.push(client),
    };
    this.adapters = new WatcherSet(
      ADAPTERS.map((adapter) => adapter(protection)),
      asyncContext,
    );
    this.adapters.scan();
  }

  /** The clients that are loaded and protected, by the names of their watchers. */
  get clients(): string[] {
    return this.adapters.active;
  }

  /** Whether `except` leaves this `host:port` alone. */
  isExcepted(address: string): boolean {
    return (this.settings.except ?? []).some((pattern) => matchesPattern(pattern, splitAddress(address)));
  }

  onApplicationShutdown(): void {
    this.adapters.stop();
  }
}
