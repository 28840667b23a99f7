import type { Store } from '../../core/src/index.js';
import type { Feature } from '../../nest/src/internal.js';
import { FleetChannel } from './fleet-channel.js';
import { StoreChannel } from './store-channel.js';

/** Lets the processes on one store see and reach each other. */
export const fleetFeature: Feature<never, { store?: Store }> = {
  providers: [{ provide: FleetChannel, useFactory: (app) => new StoreChannel(app) }],
};
