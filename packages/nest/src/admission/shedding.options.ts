import type * as z from 'zod/mini';
import type { Duration, Numeric } from '../../../core/src/index.js';
import { positiveDuration, settingsObject, wholeNumber } from '../../../options/src/internal.js';

export { type PriorityLevel, prioritySchema } from '../../../options/src/internal.js';

export const PRIORITY_METADATA = 'nestjs-breakwater:priority';

/** When the app turns requests away to keep answering the rest in time. */
export interface SheddingOptions {
  /** The cap on requests in flight falls while the event loop is later than this. Default `'50ms'`. */
  readonly maxEventLoopDelay?: Duration;
  /** The cap when all is well. Default 10,000. */
  readonly maxInFlight?: Numeric;
}

export const sheddingSchema = settingsObject({
  maxEventLoopDelay: positiveDuration,
  maxInFlight: wholeNumber(1),
});

export type ParsedShedding = z.output<typeof sheddingSchema>;
