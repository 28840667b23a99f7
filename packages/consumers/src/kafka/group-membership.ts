import { setTimeout as sleep } from 'node:timers/promises';
import type { Broker, Cluster, Offsets, PartitionOffset, TopicOffsets } from 'kafkajs';
import { wrap } from '../../../platform/src/internal.js';
import type { KafkaAdapter } from './kafka-adapter.js';

/** How long a fetch may wait for events while it leaves a partition out, and so how late that one is fetched again. */
const SHORT_WAIT_MS = 100;

type FetchRequest = Required<Parameters<Broker['fetch']>[0]>;

interface Member {
  readonly coordinator: Broker;
  readonly identity: { groupId: string; memberId: string; groupGenerationId: number };
}

/** Adds to the requests that kafkajs sends for its consumer group, so that a partition can change hands safely. */
export class GroupMembership {
  /** Set while this member gives up its partitions and joins again. Never rejects. */
  joining: Promise<unknown> | undefined;
  private member: Member | undefined;
  private readonly watched = new WeakSet<Broker>();

  constructor(
    private readonly cluster: Cluster,
    private readonly adapter: KafkaAdapter,
  ) {
    wrap(cluster, 'findBroker', async (self, args, find) =>
      this.watch((await find.apply(self, args)) as Broker),
    );
    // kafkajs asks for these only where the group has no committed offset.
    wrap(cluster, 'fetchTopicsOffset', async (self, args, fetchOffsets) => {
      const topics = (await fetchOffsets.apply(self, args)) as TopicOffsets[];
      await this.commitStartOffsets(topics);
      return topics;
    });
  }

  private watch(broker: Broker): Broker {
    if (this.watched.has(broker)) return broker;
    this.watched.add(broker);
    const { adapter } = this;
    wrap(broker, 'fetch', (self, [request], fetch) =>
      this.fetch(request as FetchRequest, (own) => fetch.call(self, own)),
    );
    wrap(broker, 'joinGroup', (self, args, join) => {
      const { groupId } = args[0] as { groupId: string };
      const joined = this.join(broker, groupId, () => join.apply(self, args));
      this.joining = Promise.allSettled([joined]).then(() => (this.joining = undefined));
      return joined;
    });
    wrap(broker, 'leaveGroup', (self, args, leave) => adapter.drain().then(() => leave.apply(self, args)));
    wrap(broker, 'offsetCommit', (self, [request], commit) =>
      commit.call(self, this.withProgress(request as Offsets)),
    );
    wrap(broker, 'offsetFetch', async (self, args, fetchOffsets) => {
      const response = (await fetchOffsets.apply(self, args)) as { responses: TopicOffsets[] };
      for (const { topic, partitions } of response.responses)
        for (const { partition, metadata } of partitions as (PartitionOffset & { metadata?: string })[])
          if (metadata) adapter.partitionOf({ topic, partition }).progress.restore(metadata);
      return response;
    });
    return broker;
  }

  /** Sends a fetch request without the partitions that must wait. Each assigned partition has its offset by now. */
  private fetch(request: FetchRequest, send: (request: FetchRequest) => unknown): unknown {
    this.adapter.onStarted();
    const kept = request.topics.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.filter(({ partition }) => !this.adapter.skipsFetch({ topic, partition })),
    }));
    if (kept.every(({ partitions }, index) => partitions.length === request.topics[index]!.partitions.length))
      return send(request);
    const topics = kept.filter(({ partitions }) => partitions.length > 0);
    if (topics.length === 0) return sleep(SHORT_WAIT_MS, { responses: [] });
    return send({ ...request, topics, maxWaitTime: Math.min(request.maxWaitTime, SHORT_WAIT_MS) });
  }

  private async join(coordinator: Broker, groupId: string, send: () => unknown): Promise<unknown> {
    await this.adapter.drain();
    const response = (await send()) as { memberId: string; generationId: number };
    const identity = { groupId, memberId: response.memberId, groupGenerationId: response.generationId };
    this.member = { coordinator, identity };
    return response;
  }

  /** kafkajs commits nothing until an event is handled, so a restart before that would begin at the topic's end again. */
  private async commitStartOffsets(all: readonly TopicOffsets[]): Promise<void> {
    const topics = all.filter(
      ({ topic, partitions }) => partitions.length > 0 && this.adapter.hasConsumer(topic),
    );
    if (topics.length === 0 || !this.member) return;
    const { coordinator, identity } = this.member;
    const broker = await this.cluster.findBroker(coordinator as Broker & { nodeId: string });
    await broker.offsetCommit({ ...identity, topics });
  }

  /** Every commit carries the progress, since kafkajs's own commits would otherwise erase it. */
  private withProgress(request: Offsets): Offsets {
    const topics = request.topics.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map((each) => {
        const { metadata } = this.adapter.partitionOf({ topic, partition: Number(each.partition) }).progress;
        return metadata ? { ...each, metadata } : each;
      }),
    }));
    return { ...request, topics };
  }
}
