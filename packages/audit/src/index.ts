export type { AuditReport, Finding } from './audit-report.js';
export { METRICS_EXPORTER } from './metrics-exporter.js';
