import { setTimeout as sleep } from 'node:timers/promises';
import type { TopicPartition } from './kafkajs.js';

/** How long a fetch may wait for events while it leaves a partition out, and so how late that one is fetched again. */
const SHORT_WAIT_MS = 100;

export interface FetchRequest {
  readonly maxWaitTime: number;
  readonly topics: readonly {
    readonly topic: string;
    readonly partitions: readonly { readonly partition: number }[];
  }[];
}

/** Sends a fetch request without the partitions that `isSkipped` names. */
export function fetchWithout(
  isSkipped: (partition: TopicPartition) => boolean,
  request: FetchRequest,
  send: (request: FetchRequest) => unknown,
): unknown {
  const kept = request.topics.map(({ topic, partitions }) => ({
    topic,
    partitions: partitions.filter(({ partition }) => !isSkipped({ topic, partition })),
  }));
  if (kept.every(({ partitions }, index) => partitions.length === request.topics[index]!.partitions.length))
    return send(request);
  const topics = kept.filter(({ partitions }) => partitions.length > 0);
  const maxWaitTime = Math.min(request.maxWaitTime, SHORT_WAIT_MS);
  return topics.length > 0
    ? send({ ...request, topics, maxWaitTime })
    : sleep(SHORT_WAIT_MS, { responses: [] });
}
