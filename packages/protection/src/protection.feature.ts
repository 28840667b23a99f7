import { ConfigurationError } from '../../errors/src/index.js';
import type { Feature } from '../../nest/src/internal.js';
import { protectClientsSchema, type ProtectClientsSettings } from './options/protection.options.js';
import * as lazy from './protection.lazy.js';

/** `protectClients`, which is loaded only for an app that sets it. `app.find(protectionFeature)` tells whether it is on. */
export const protectionFeature: Feature<
  lazy.ClientProtection,
  { protectClients?: ProtectClientsSettings; watch?: boolean }
> = {
  options: { protectClients: protectClientsSchema },
  setUp(app) {
    if (!app.settings.protectClients) return;
    if (app.settings.watch === false) {
      throw new ConfigurationError(
        'ResilienceModule: protectClients needs the watchers, to know what is safe; remove watch: false, or protectClients.',
      );
    }
    app.get(protectionFeature);
  },
  create: ({ runtime, modules }) => Object.assign(runtime.stateOf(lazy.ClientProtection), { modules }),
};
