import type { Feature } from '../../nest/src/internal.js';
import * as lazy from './audit.lazy.js';

/** The audit, which is loaded at the first `resilience.audit()`. */
export const auditFeature: Feature<lazy.Auditor> = { create: (app) => new lazy.Auditor(app) };
