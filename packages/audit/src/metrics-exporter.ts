import { stableKey } from '../../platform/src/internal.js';

/** Provide this token to tell the audit that the app exports its metrics. */
export const METRICS_EXPORTER = Symbol.for(stableKey('metrics-exporter'));
