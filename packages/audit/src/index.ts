export { AuditReport, type Finding } from './audit-report.js';
export { METRICS_EXPORTER } from './auditor.js';
