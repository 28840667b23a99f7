// The metrics of both exporters. No label holds a key, a user, an id or a path.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ResilienceEvent, ResilienceService, ResilienceSnapshot } from '../../../module/src/index.js';

const COUNT_WITHIN_MS = 1_000;

export type Labels = Readonly<Record<string, string>>;

type EventOf<Type> = ResilienceEvent & { readonly type: Type };

export interface Metric {
  readonly name: string;
  readonly help: string;
  readonly labelNames: readonly string[];
}

export interface CounterMetric extends Metric {
  /** The labels to count this event under, or nothing if the counter ignores it. */
  labelsOf(event: ResilienceEvent): Labels | undefined;
}

type Series = (readonly [Labels, number])[];

export interface GaugeMetric extends Metric {
  read(snapshot: ResilienceSnapshot, resilience: ResilienceService): Series | Promise<Series>;
}

function counter<Type extends ResilienceEvent['type']>(
  name: string,
  help: string,
  types: readonly Type[],
  labels: Readonly<Record<string, (event: EventOf<NoInfer<Type>>) => string>>,
): CounterMetric {
  const readers = Object.entries(labels);
  return {
    name,
    help,
    labelNames: Object.keys(labels),
    labelsOf: (event) =>
      types.includes(event.type as Type)
        ? Object.fromEntries(readers.map(([label, read]) => [label, read(event as EventOf<Type>)]))
        : undefined,
  };
}

const policy = (event: ResilienceEvent): string => event.policy;

export const COUNTERS: readonly CounterMetric[] = [
  counter<'success' | 'failure'>(
    'calls',
    'Guarded calls, by how they ended before any fallback.',
    ['success', 'failure'],
    {
      policy,
      outcome: (event) => (event.type === 'failure' ? event.kind : 'success'),
    },
  ),
  counter('attempts', 'Runs of a guarded method.', ['attempt'], { policy }),
  counter('retries', 'Attempts that were decided on after a failure.', ['retry'], { policy }),
  counter('retries_withheld', 'Retries that were not made, by reason.', ['retry-withheld'], {
    policy,
    reason: (event) => event.reason,
  }),
  counter('timeouts', 'Timeouts, by which limit ended.', ['timeout'], {
    policy,
    scope: (event) => event.scope,
  }),
  counter('rejections', 'Calls turned away by a circuit, bulkhead, rate limit or shedding.', ['rejected'], {
    policy,
    reason: (event) => event.reason,
  }),
  counter('fallbacks', 'Failures that a fallback answered.', ['fallback'], { policy }),
  counter('hedges', 'Attempts that were started beside a slow one.', ['hedge'], { policy }),
  counter('coalesced', "Calls that shared another call's run.", ['coalesced'], { policy }),
  counter('circuit_changes', 'Changes of a circuit, by the state that it entered.', ['circuit'], {
    policy,
    state: (event) => event.to,
  }),
  counter(
    'idempotent_repeats',
    'Keyed requests that were answered without running their handler.',
    ['idempotency'],
    {
      policy,
      outcome: (event) => event.outcome,
    },
  ),
  counter(
    'consumer_messages',
    "A consumer's events that will be tried again, or became dead letters.",
    ['consumer'],
    { policy, outcome: (event) => event.outcome },
  ),
  counter('protections', 'What protectClients did for a call or a connection, by address.', ['protection'], {
    server: (event) => event.server,
    address: (event) => event.address,
    action: (event) => event.action,
  }),
  counter('dead_letters', 'Jobs that became dead letters.', ['dead-letter'], { policy }),
  counter('http_errors', 'Failed requests and messages, by code and kind.', ['error-answer'], {
    code: (event) => event.code,
    kind: (event) => event.kind,
    status: (event) => String(event.status),
  }),
];

export const DURATION: Metric & { readonly seconds: number[] } = {
  name: 'call_duration',
  help: 'The time of a guarded call, with its retries and waits.',
  labelNames: ['policy'],
  seconds: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
};

/** Two providers can have state under one name, and a series may appear only once. */
function sumByName<Item extends { readonly name: string }>(
  items: readonly Item[],
  valueOf: (item: Item) => number,
  more: Labels = {},
): Series {
  const sums = new Map<string, number>();
  for (const item of items) sums.set(item.name, (sums.get(item.name) ?? 0) + valueOf(item));
  return [...sums].map(([name, sum]) => [{ policy: name, ...more }, sum]);
}

const poolGauge = (
  name: string,
  help: string,
  field: 'running' | 'queued' | 'maxConcurrent',
): GaugeMetric => ({
  name,
  help,
  labelNames: ['policy'],
  read: ({ bulkheads }) => sumByName(bulkheads, (pool) => pool[field]),
});

export const GAUGES: readonly GaugeMetric[] = [
  {
    name: 'circuit_state',
    help: 'The circuits in each state: 1 or 0, unless the breaker has one per key.',
    labelNames: ['policy', 'state'],
    read: ({ circuits }) =>
      ['closed', 'open', 'half-open'].flatMap((state) =>
        sumByName(circuits, (circuit) => Number(circuit.state === state), { state }),
      ),
  },
  poolGauge('bulkhead_running', 'Slots in use.', 'running'),
  poolGauge('bulkhead_queued', 'Calls waiting for a slot.', 'queued'),
  poolGauge('bulkhead_capacity', 'Slots in all.', 'maxConcurrent'),
  {
    name: 'consumer_held',
    help: 'Events that wait for their next try.',
    labelNames: ['policy'],
    read: ({ consumers = [] }) => sumByName(consumers, ({ held }) => held),
  },
  {
    name: 'consumer_stopped',
    help: 'Whether the consumer has stopped receiving events.',
    labelNames: ['policy'],
    read: ({ consumers = [] }) => sumByName(consumers, ({ stopped }) => Number(stopped !== undefined)),
  },
  {
    name: 'jobs_waiting',
    help: "The whole queue's waiting jobs, by what they wait for.",
    labelNames: ['reason'],
    async read(_snapshot, resilience) {
      // A queue that is down or slow must not cost the scrape its other metrics.
      const counts = await Promise.race([
        resilience.countWaitingJobs().catch(() => undefined),
        sleep(COUNT_WITHIN_MS, undefined, { ref: false }),
      ]);
      return Object.entries<number>({ ...counts }).map(([reason, count]) => [{ reason }, count]);
    },
  },
  {
    name: 'outbox_backlog',
    help: 'Committed jobs that are not yet in the queue.',
    labelNames: [],
    read: ({ outbox }) => (outbox ? [[{}, outbox.backlog]] : []),
  },
  {
    name: 'outbox_oldest_seconds',
    help: 'The age of the oldest of those.',
    labelNames: [],
    read: ({ outbox }) => (outbox ? [[{}, outbox.oldestMs / 1_000]] : []),
  },
  {
    name: 'store_up',
    help: 'Whether the shared store is answering.',
    labelNames: [],
    read: ({ store }) => (store ? [[{}, Number(store === 'up')]] : []),
  },
];
