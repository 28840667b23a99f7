import { wrap } from '../../../platform/src/internal.js';
import type { FetchRequest } from './fetch-filter.js';
import type { Cluster, ClusterBroker, Offsets, TopicOffsets } from './kafkajs.js';
import type { Partitions } from './partitions.js';

export interface GroupListener {
  hasConsumer(topic: string): boolean;
  /** Awaited before the group may give this member's partitions to another. */
  beforeRevoke(): Promise<void>;
  /** Sends a fetch request. Each assigned partition has its offset by then. */
  fetch(request: FetchRequest, send: (request: FetchRequest) => unknown): unknown;
}

interface Member {
  readonly coordinator: ClusterBroker;
  readonly identity: { groupId: string; memberId: string; groupGenerationId: number };
}

/** Adds to the requests that kafkajs sends for its consumer group, so that a partition can change hands safely. */
export class GroupMembership {
  /** Set while this member gives up its partitions and joins again. Never rejects. */
  joining: Promise<unknown> | undefined;
  private member: Member | undefined;
  private readonly watched = new WeakSet<ClusterBroker>();

  constructor(
    private readonly cluster: Cluster,
    private readonly partitions: Partitions,
    private readonly listener: GroupListener,
  ) {
    wrap(cluster, 'findBroker', async (self, args, find) =>
      this.watch((await find.apply(self, args)) as ClusterBroker),
    );
    // kafkajs asks for these only where the group has no committed offset.
    wrap(cluster, 'fetchTopicsOffset', async (self, args, fetchOffsets) => {
      const topics = (await fetchOffsets.apply(self, args)) as TopicOffsets[];
      await this.commitStartOffsets(topics);
      return topics;
    });
  }

  private watch(broker: ClusterBroker): ClusterBroker {
    if (this.watched.has(broker)) return broker;
    this.watched.add(broker);
    const { listener } = this;
    wrap(broker, 'fetch', (self, [request], fetch) =>
      listener.fetch(request as FetchRequest, (own) => fetch.call(self, own)),
    );
    wrap(broker, 'joinGroup', (self, args, join) => {
      const joined = this.join(broker, (args[0] as { groupId: string }).groupId, () =>
        join.apply(self, args),
      );
      this.joining = Promise.allSettled([joined]).then(() => (this.joining = undefined));
      return joined;
    });
    wrap(broker, 'leaveGroup', (self, args, leave) =>
      listener.beforeRevoke().then(() => leave.apply(self, args)),
    );
    wrap(broker, 'offsetCommit', (self, [request], commit) =>
      commit.call(self, this.withProgress(request as Offsets)),
    );
    wrap(broker, 'offsetFetch', async (self, args, fetchOffsets) => {
      const response = (await fetchOffsets.apply(self, args)) as { responses: TopicOffsets[] };
      for (const { topic, partitions } of response.responses)
        for (const { partition, metadata } of partitions)
          if (metadata) this.partitions.get({ topic, partition }).progress.restore(metadata);
      return response;
    });
    return broker;
  }

  private async join(coordinator: ClusterBroker, groupId: string, send: () => unknown): Promise<unknown> {
    await this.listener.beforeRevoke();
    const response = (await send()) as { memberId: string; generationId: number };
    const identity = { groupId, memberId: response.memberId, groupGenerationId: response.generationId };
    this.member = { coordinator, identity };
    return response;
  }

  /** kafkajs commits nothing until an event is handled, so a restart before that would begin at the topic's end again. */
  private async commitStartOffsets(all: readonly TopicOffsets[]): Promise<void> {
    const topics = all.filter(
      ({ topic, partitions }) => partitions.length > 0 && this.listener.hasConsumer(topic),
    );
    if (topics.length === 0 || !this.member) return;
    const { coordinator, identity } = this.member;
    await (await this.cluster.findBroker(coordinator)).offsetCommit({ ...identity, topics });
  }

  /** Every commit carries the progress, since kafkajs's own commits would otherwise erase it. */
  private withProgress(request: Offsets): Offsets {
    const topics = request.topics.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map((each) => {
        const { metadata } = this.partitions.get({ topic, partition: Number(each.partition) }).progress;
        return metadata ? { ...each, metadata } : each;
      }),
    }));
    return { ...request, topics };
  }
}
