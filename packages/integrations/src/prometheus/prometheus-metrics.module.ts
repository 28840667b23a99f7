import { type DynamicModule, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import {
  ConfigurationError,
  METRICS_EXPORTER,
  ProgrammingException,
  ResilienceService,
} from '../../../module/src/index.js';
import { metricsListener } from '../metrics/metrics-listener.js';
import { COUNTERS, DURATION, GAUGES, type Metric } from '../metrics/definitions.js';

/** A prom-client `Registry`, or one of `@prometheus-io/client`. */
export interface MetricsRegistry {
  registerMetric(metric: never): void;
  removeSingleMetric(name: string): void;
}

/** Adds the `breakwater_*` metrics to a registry. Serving it is left to the app. */
@Module({})
export class PrometheusMetricsModule {
  static register(options: { readonly registry: MetricsRegistry }): DynamicModule {
    // Newer versions return a promise here, and can read a gauge while it is scraped.
    if (typeof (new Registry().metrics() as unknown) === 'string')
      throw new ConfigurationError('PrometheusMetricsModule needs prom-client 14 or later; upgrade it.');
    const useFactory = (resilience: ResilienceService): OnApplicationShutdown => {
      if (typeof options?.registry?.registerMetric === 'function')
        return exportTo(options.registry as Registry, resilience);
      throw new ProgrammingException(
        "PrometheusMetricsModule.register: registry is missing; pass prom-client's register, or a new Registry().",
      );
    };
    return {
      module: PrometheusMetricsModule,
      providers: [{ provide: METRICS_EXPORTER, inject: [ResilienceService], useFactory }],
    };
  }
}

function exportTo(registry: Registry, resilience: ResilienceService): OnApplicationShutdown {
  const nameOf = (metric: Metric): string =>
    `breakwater_${metric.name}${metric === DURATION ? '_seconds' : 'labelsOf' in metric ? '_total' : ''}`;
  const configOf = (metric: Metric): Metric & { registers: Registry[] } => ({
    name: nameOf(metric),
    help: metric.help,
    labelNames: metric.labelNames,
    registers: [registry],
  });

  for (const metric of GAUGES) {
    const gauge: Gauge = new Gauge({
      ...configOf(metric),
      async collect() {
        const series = await metric.read(resilience.snapshot(), resilience);
        gauge.reset();
        // A gauge with no labels would otherwise show 0 when it has no value.
        if (metric.labelNames.length === 0) gauge.remove({});
        for (const [labels, value] of series) gauge.set(labels, value);
      },
    });
  }
  const durations = new Histogram({ ...configOf(DURATION), buckets: DURATION.seconds });
  const subscription = resilience.events$.subscribe(
    metricsListener({
      counter(metric) {
        const counter = new Counter(configOf(metric));
        return (labels) => counter.inc(labels);
      },
      duration: (labels, seconds) => durations.observe(labels, seconds),
    }),
  );

  return {
    // The next app in this process, as in a test, may use the same registry.
    onApplicationShutdown() {
      subscription.unsubscribe();
      for (const metric of [...COUNTERS, ...GAUGES, DURATION]) registry.removeSingleMetric(nameOf(metric));
    },
  };
}
