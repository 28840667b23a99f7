// The parts of kafkajs that the adapter uses.

export interface RawMessage {
  readonly offset: string;
  readonly timestamp: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: Readonly<Record<string, unknown>>;
}

export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

export interface TopicOffsets {
  readonly topic: string;
  readonly partitions: readonly {
    readonly partition: number;
    readonly offset: string | number;
    readonly metadata?: string | null;
  }[];
}

export interface Offsets {
  readonly topics: readonly TopicOffsets[];
}

/** What `eachBatch` receives. */
export interface BatchPayload {
  readonly batch: TopicPartition & { readonly messages: readonly RawMessage[] };
  readonly heartbeat: () => Promise<void>;
  readonly pause: () => () => void;
  resolveOffset(offset: string): void;
  uncommittedOffsets(): Offsets;
  commitOffsetsIfNecessary(offsets?: Offsets): Promise<void>;
  isRunning(): boolean;
  isStale(): boolean;
}

export interface RunOptions {
  readonly autoCommit?: boolean;
  readonly eachMessage: (payload: object) => Promise<void>;
}

interface ConsumerEvents {
  'consumer.group_join': { readonly memberAssignment: object };
  'consumer.commit_offsets': Offsets;
  'consumer.crash': { readonly error: unknown };
  'consumer.network.request_timeout': { readonly broker: string };
}

export interface KafkaConsumer {
  on<Name extends keyof ConsumerEvents>(
    name: Name,
    listener: (event: { readonly payload: ConsumerEvents[Name] }) => void,
  ): unknown;
  paused(): readonly { readonly topic: string; readonly partitions: readonly number[] }[];
}

export interface Producer {
  connect(): Promise<void>;
  disconnect(): Promise<void>;
  send(record: object): Promise<unknown>;
}

export interface Client {
  producer(options: object): Producer;
}

/** One server of the cluster. */
export interface ClusterBroker {
  readonly nodeId: number | null;
  readonly brokerAddress: string;
  readonly connectionPool: {
    readonly pool: readonly { readonly socket?: { destroy(error: Error): void } }[];
  };
  offsetCommit(request: Offsets): Promise<unknown>;
}

/** A consumer's connections. */
export interface Cluster {
  readonly brokerPool: {
    readonly seedBroker?: ClusterBroker;
    readonly brokers: Readonly<Record<string, ClusterBroker>>;
  };
  findBroker(which: Pick<ClusterBroker, 'nodeId'>): Promise<ClusterBroker>;
}
