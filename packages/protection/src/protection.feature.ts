import type { Feature } from '../../nest/src/internal.js';
import { protectClientsSchema, type ProtectClientsSettings } from './options/protection.options.js';
import * as lazy from './protection.lazy.js';

/** `protectClients`, which is loaded only for an app that sets it. `app.find(protectionFeature)` tells whether it is on. */
export const protectionFeature: Feature<lazy.ClientProtection, { protectClients?: ProtectClientsSettings }> =
  {
    options: { protectClients: protectClientsSchema },
    setUp(app) {
      if (app.settings.protectClients) app.get(protectionFeature);
    },
    create: (app) => new lazy.ClientProtection(app, app.settings.protectClients ?? {}),
  };
