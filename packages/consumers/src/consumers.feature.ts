import type { Feature } from '../../nest/src/internal.js';
import * as lazy from './consumers.lazy.js';

/** `@Consumer`, which is loaded for an app that has one, or that has a transport server. */
export const consumersFeature: Feature<lazy.Consumers> = {
  // A Nest that is too old has no registry, and `HttpHooks` says so.
  setUp: (app) => void app.modules.getRpcTargetRegistry?.().subscribe(() => app.get(consumersFeature)),
  create: (app) => new lazy.Consumers(app),
};
