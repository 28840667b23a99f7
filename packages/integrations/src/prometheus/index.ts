export { type MetricsRegistry, PrometheusMetricsModule } from './prometheus-metrics.module.js';
