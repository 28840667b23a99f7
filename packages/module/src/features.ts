import { auditFeature } from '../../audit/src/internal.js';
import { consumersFeature } from '../../consumers/src/internal.js';
import { fleetFeature } from '../../fleet/src/internal.js';
import { idempotencyFeature } from '../../idempotency/src/internal.js';
import { incidentsFeature } from '../../incidents/src/internal.js';
import { jobsFeature } from '../../jobs/src/internal.js';
import type { Feature } from '../../nest/src/internal.js';
import { protectionFeature } from '../../protection/src/internal.js';

/** Every feature of the module, in the order in which their hooks are called. */
export const FEATURES: readonly Feature<object>[] = [
  protectionFeature,
  jobsFeature,
  idempotencyFeature,
  consumersFeature,
  fleetFeature,
  incidentsFeature,
  auditFeature,
];
