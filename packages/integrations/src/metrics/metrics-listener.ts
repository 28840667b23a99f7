import type { ResilienceEvent } from '../../../module/src/index.js';
import { type CounterMetric, COUNTERS, type Labels } from './definitions.js';

const MAX_VALUES: Readonly<Record<string, number>> = { code: 100, address: 100 };
const DEFAULT_MAX_VALUES = 1_000;

export interface Instruments {
  counter(metric: CounterMetric): (labels: Labels) => void;
  duration(labels: Labels, seconds: number): void;
}

/** Returns the listener that turns events into measurements. */
export function metricsListener(instruments: Instruments): (event: ResilienceEvent) => void {
  const counters = COUNTERS.map((metric) => ({ metric, add: instruments.counter(metric) }));
  // An app can build a code or an address from input, and that must not create an unbounded number of series.
  const seen = new Map<string, Set<string>>();
  const bounded = (label: string, value: string): string => {
    const values = seen.get(label) ?? new Set();
    seen.set(label, values);
    if (values.size < (MAX_VALUES[label] ?? DEFAULT_MAX_VALUES) && value.length <= 128) values.add(value);
    return values.has(value) ? value : 'other';
  };

  return (event) => {
    for (const { metric, add } of counters) {
      const labels = metric.labelsOf(event);
      if (labels)
        add(
          Object.fromEntries(Object.entries(labels).map(([label, value]) => [label, bounded(label, value)])),
        );
    }
    if (event.type === 'success' || event.type === 'failure')
      instruments.duration({ policy: bounded('policy', event.policy) }, event.elapsedMs / 1_000);
  };
}
