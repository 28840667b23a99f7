import { type DynamicModule, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import {
  ConfigurationError,
  METRICS_EXPORTER,
  ProgrammingException,
  ResilienceService,
} from '../../../module/src/index.js';
import { feed } from '../metrics/feed.js';
import { COUNTERS, DURATION, GAUGES, type Measure } from '../metrics/measures.js';

/** A prom-client `Registry`, or one of `@prometheus-io/client`. */
export interface MetricsRegistry {
  registerMetric(metric: never): void;
  removeSingleMetric(name: string): void;
}

/** Adds the `breakwater_*` metrics to a registry. Serving it is left to the app. */
@Module({})
export class PrometheusMetricsModule {
  static register(options: { readonly registry: MetricsRegistry }): DynamicModule {
    // Since then a registry answers in a promise, and a gauge can be read as it is scraped.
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
  const nameOf = (measure: Measure): string =>
    `breakwater_${measure.name}${measure === DURATION ? '_seconds' : 'labelsOf' in measure ? '_total' : ''}`;
  const configOf = (measure: Measure): Measure & { registers: Registry[] } => ({
    name: nameOf(measure),
    help: measure.help,
    labelNames: measure.labelNames,
    registers: [registry],
  });

  for (const measure of GAUGES) {
    const gauge: Gauge = new Gauge({
      ...configOf(measure),
      collect() {
        // A gauge with no labels would otherwise show 0 where there is nothing to tell.
        if (measure.labelNames.length === 0) gauge.remove({});
        for (const [labels, value] of measure.read(resilience.snapshot())) gauge.set(labels, value);
      },
    });
  }
  const durations = new Histogram({ ...configOf(DURATION), buckets: DURATION.seconds });
  const subscription = resilience.events$.subscribe(
    feed({
      counter(measure) {
        const counter = new Counter(configOf(measure));
        return (labels) => counter.inc(labels);
      },
      duration: (labels, seconds) => durations.observe(labels, seconds),
    }),
  );

  return {
    // So that the next app in this process, in a test say, can use the same registry.
    onApplicationShutdown() {
      subscription.unsubscribe();
      for (const measure of [...COUNTERS, ...GAUGES, DURATION]) registry.removeSingleMetric(nameOf(measure));
    },
  };
}
