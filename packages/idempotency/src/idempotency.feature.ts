import type { Feature } from '../../nest/src/internal.js';
import { type AppSettings, idempotencySchema } from './options/idempotent.options.js';
import { IdempotencyRecords } from './storage/idempotency-records.js';
import * as lazy from './idempotency.lazy.js';

/** `@Idempotent`, which is loaded for an app that has one, or at the first use of `IdempotencyRecords`. */
export const idempotencyFeature: Feature<lazy.IdempotentHandlers, AppSettings> = {
  options: { idempotency: idempotencySchema },
  providers: [
    {
      provide: IdempotencyRecords,
      useFactory: (app): IdempotencyRecords => ({
        find: (name) => app.get(idempotencyFeature).records.find(name),
        release: (name) => app.get(idempotencyFeature).records.release(name),
      }),
    },
  ],
  create: (app) => new lazy.IdempotentHandlers(app),
};
