import type { Store } from '../../core/src/index.js';
import type { Feature } from '../../nest/src/internal.js';
import { IdempotencyRecords } from './idempotency-records.js';
import { idempotencySchema, type IdempotencySettings } from './idempotent.options.js';
import * as lazy from './idempotency.lazy.js';

interface Settings {
  readonly idempotency?: IdempotencySettings;
  readonly store?: Store;
}

/** `@Idempotent`, which is loaded for an app that has one, or at the first use of `IdempotencyRecords`. */
export const idempotencyFeature: Feature<lazy.IdempotentHandlers, Settings> = {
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
  create({ settings, runtime, reporter, binder, modules }) {
    const records = new lazy.RecordRepository(runtime, settings.idempotency, settings.store);
    return new lazy.IdempotentHandlers(runtime, records, reporter, binder, modules);
  },
};
