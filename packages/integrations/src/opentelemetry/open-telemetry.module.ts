import { type DynamicModule, Module, type OnApplicationShutdown } from '@nestjs/common';
import * as api from '@opentelemetry/api';
import type { Meter, MeterProvider, ObservableResult, TracerProvider } from '@opentelemetry/api';
import { METRICS_EXPORTER, ResilienceService } from '../../../module/src/index.js';
import { metricsListener } from '../metrics/metrics-listener.js';
import { DURATION, GAUGES } from '../metrics/definitions.js';
import { traceEvent } from './trace-event.js';

/** What `OpenTelemetryModule.register()` accepts. */
export interface OpenTelemetryOptions {
  /** Default: the global one, which must be set before the app starts. */
  readonly meterProvider?: MeterProvider;
  /** Default: the global one. */
  readonly tracerProvider?: TracerProvider;
}

const SCOPE = 'nestjs-breakwater';

/** Exports the `breakwater.*` metrics, and shows attempts and fallbacks in the active trace. */
@Module({})
export class OpenTelemetryModule {
  static register({
    // Before 1.3 the API has no metrics, and then there are only traces.
    meterProvider = api.metrics as MeterProvider | undefined,
    tracerProvider = api.trace,
  }: OpenTelemetryOptions = {}): DynamicModule {
    const useFactory = (resilience: ResilienceService): OnApplicationShutdown => {
      const tracer = tracerProvider.getTracer(SCOPE);
      const tracing = resilience.events$.subscribe((event) => traceEvent(tracer, event));
      const stopMetrics = meterProvider && exportMetrics(meterProvider.getMeter(SCOPE), resilience);
      return {
        onApplicationShutdown() {
          tracing.unsubscribe();
          stopMetrics?.();
        },
      };
    };
    return {
      module: OpenTelemetryModule,
      providers: [{ provide: METRICS_EXPORTER, inject: [ResilienceService], useFactory }],
    };
  }
}

function exportMetrics(meter: Meter, resilience: ResilienceService): () => void {
  const durations = meter.createHistogram(`breakwater.${DURATION.name}`, {
    description: DURATION.help,
    unit: 's',
    advice: { explicitBucketBoundaries: DURATION.seconds },
  });
  const subscription = resilience.events$.subscribe(
    metricsListener({
      counter({ name, help }) {
        const counter = meter.createCounter(`breakwater.${name}`, { description: help });
        return (labels) => counter.add(1, labels);
      },
      duration: (labels, seconds) => durations.record(seconds, labels),
    }),
  );

  for (const each of GAUGES) {
    const gauge = meter.createObservableGauge(`breakwater.${each.name}`, { description: each.help });
    const observe = async (result: ObservableResult): Promise<void> => {
      for (const [labels, value] of await each.read(resilience.snapshot(), resilience))
        result.observe(value, labels);
    };
    gauge.addCallback(observe);
    subscription.add(() => gauge.removeCallback(observe));
  }
  return () => subscription.unsubscribe();
}
