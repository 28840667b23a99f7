export type { AuditReport, Finding } from './audit-report.js';
export type { AuditOptions } from './audit.options.js';
export { METRICS_EXPORTER } from './metrics-exporter.js';
