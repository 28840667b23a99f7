import type {
  Cluster,
  Consumer,
  ConsumerRunConfig,
  EachBatchPayload,
  KafkaMessage as RawMessage,
  TopicPartition,
} from 'kafkajs';
import { callMethod, read, readText, waitAtMost, wrap } from '../../../platform/src/internal.js';
import { type AdapterHost, type BrokerAdapter, noHandlerError } from '../broker/broker-adapter.js';
import { consumerIn } from '../options/declaration.js';
import { type BatchHost, BatchRun, type Outcome } from './batch-run.js';
import { dropConnectionsTo, onNextCluster } from './cluster.js';
import { DeadLetterProducers } from './dead-letter-producers.js';
import { GroupMembership } from './group-membership.js';
import { KafkaMessage } from './kafka-message.js';
import { Partition } from './partition.js';

/** The default of kafkajs. */
const REBALANCE_TIMEOUT_MS = 60_000;
const START_TIMEOUT_MS = 5_000;

/** Connects `@Consumer` to Nest's Kafka server and its kafkajs consumer. */
export class KafkaAdapter implements BrokerAdapter {
  /** An event that waits any longer has its progress committed, and lets the other partitions pass. */
  readonly holdLimitMs = 250;
  readonly groupId: string | undefined;
  readonly deadLetters: DeadLetterProducers;
  /** Bounded by the partitions of the server's topics. */
  private readonly partitions = new Map<string, Partition>();
  /** Keyed by the heartbeat function, the only part of a message that Nest passes on unchanged. */
  private readonly messages = new WeakMap<object, KafkaMessage>();
  /** Why Nest skipped a message, by the message or by its heartbeat function. */
  private readonly skipped = new WeakMap<object, unknown>();
  private group: GroupMembership | undefined;
  private isClosed = false;
  onStarted = (): void => undefined;

  constructor(readonly host: AdapterHost) {
    const { server } = host;
    this.groupId = readText(server, 'groupId');
    this.deadLetters = new DeadLetterProducers(server);
    let cluster: Cluster;
    wrap(server, 'start', (self, args, start) => {
      onNextCluster(read(server, 'client') as object, (made) => {
        cluster = made;
        this.group = new GroupMembership(cluster, this);
      });
      return start.apply(self, args);
    });
    wrap(server, 'bindEvents', (self, args, bindEvents) => {
      this.watchConsumer(args[0] as Consumer, cluster);
      return bindEvents.apply(self, args);
    });
    this.trackSkippedMessages();
  }

  toBrokerMessage(context: unknown, pattern: unknown): KafkaMessage {
    return this.messages.get(heartbeatOf(context))!.take(pattern);
  }

  /** Waits for the running events, also before the group may give this member's partitions to another. */
  async drain(): Promise<void> {
    const rebalanceMs = read(this.host.server.options, 'consumer', 'rebalanceTimeout');
    const limitMs = this.isClosed ? 0 : Number(rebalanceMs ?? REBALANCE_TIMEOUT_MS);
    await Promise.all([...this.partitions.values()].map(async ({ run }) => run?.finish(limitMs)));
  }

  close(): Promise<void> {
    // A handler that is still running has outlasted the drain, and is not awaited again.
    this.isClosed = true;
    return this.deadLetters.close();
  }

  hasConsumer(topic: string): boolean {
    return consumerIn(this.host.server.getHandlerByPattern(topic)?.extras) !== undefined;
  }

  partitionOf({ topic, partition }: TopicPartition): Partition {
    const name = `${topic}/${partition}`;
    if (!this.partitions.has(name)) this.partitions.set(name, new Partition(topic, partition));
    return this.partitions.get(name)!;
  }

  skipsFetch(place: TopicPartition): boolean {
    return (
      this.partitionOf(place).skipsFetch() || (this.host.stopping.raised && this.hasConsumer(place.topic))
    );
  }

  private watchConsumer(consumer: Consumer, cluster: Cluster): void {
    const { host } = this;
    const reportStopped = (error: unknown): void => {
      this.onStarted();
      if (!host.stopping.raised) host.onStopped(error);
    };
    consumer.on('consumer.crash', ({ payload }) => reportStopped(payload.error));
    consumer.on('consumer.group_join', ({ payload }) => {
      host.onRunning();
      if (Object.keys(payload.memberAssignment).length === 0) this.onStarted();
    });
    consumer.on('consumer.network.request_timeout', ({ payload }) =>
      dropConnectionsTo(cluster, payload.broker),
    );
    consumer.on('consumer.commit_offsets', ({ payload }) => {
      for (const { topic, partitions: offsets } of payload.topics)
        for (const { partition, offset } of offsets)
          this.partitionOf({ topic, partition }).progress.markCommitted(String(offset));
    });

    // Only the app and Nest call these methods. kafkajs's own calls do not go through them.
    const after = (method: string, note: (argument: unknown) => void): unknown =>
      wrap(consumer, method, (self, args, original) => {
        const result = original.apply(self, args);
        note(args[0]);
        return result;
      });
    after('seek', (place) => this.partitionOf(place as TopicPartition).onSeek());
    for (const method of ['stop', 'disconnect'])
      after(method, () => reportStopped(new Error(`The app called ${method}() on the Kafka consumer`)));

    wrap(consumer, 'run', async (self, [options], run) => {
      const started = new Promise<void>((resolve) => (this.onStarted = resolve));
      await run.call(self, this.inBatches(consumer, options as ConsumerRunConfig));
      // A new group begins at the topic's end, and would miss an event that is sent just after `listen()`.
      await waitAtMost(START_TIMEOUT_MS, started);
    });
  }

  /** `eachMessage` commits a message when its handler returns, so one that must come again needs `eachBatch`. */
  private inBatches(consumer: Consumer, options: ConsumerRunConfig): object {
    if (!options?.eachMessage) return options;
    const host: BatchHost = {
      consumer,
      autoCommit: options.autoCommit !== false,
      stopping: this.host.stopping,
      detachedAt: -Infinity,
      deliver: (message, run) => this.deliver(message, run, options),
    };
    const eachBatch = async (payload: EachBatchPayload): Promise<unknown> => {
      const partition = this.partitionOf(payload.batch);
      // Either way the batch is fetched again later.
      if (partition.run) return (partition.isExcluded = true);
      if (this.group?.joining && this.hasConsumer(partition.topic)) return this.group.joining;
      return new BatchRun(payload, partition, host).start();
    };
    return { ...options, eachMessage: undefined, eachBatchAutoResolve: false, eachBatch };
  }

  private async deliver(
    message: RawMessage,
    run: BatchRun,
    { eachMessage }: ConsumerRunConfig,
  ): Promise<Outcome> {
    const { batch } = run.payload;
    const hasConsumer = this.hasConsumer(batch.topic);
    const heartbeat = (): Promise<void> => run.payload.heartbeat();
    const pause = (): (() => void) => run.payload.pause();
    const brokerMessage = new KafkaMessage(message, run, this);
    this.messages.set(heartbeat, brokerMessage);
    if (hasConsumer) run.startMonitoring();
    try {
      await eachMessage!({ topic: batch.topic, partition: batch.partition, message, heartbeat, pause });
      const reason = this.skipped.get(message) ?? this.skipped.get(heartbeat);
      if (hasConsumer && reason) throw reason as Error;
    } catch (error) {
      if (!hasConsumer) throw error;
      await this.host.onUnhandled(brokerMessage.take(), error);
    }
    return brokerMessage.outcome;
  }

  /** Nest logs and skips a message that its parser refuses, or whose deserialized pattern has no handler. */
  private trackSkippedMessages(): void {
    const { skipped } = this;
    const { server } = this.host;
    wrap(read(server, 'parser') as object, 'parse', (self, args, parse) => {
      try {
        return parse.apply(self, args);
      } catch (error) {
        skipped.set(args[0] as RawMessage, error);
        throw error;
      }
    });
    wrap(server, 'handleEvent', (self, args, handleEvent) => {
      const [pattern, , context] = args;
      if (!server.getHandlerByPattern(pattern)) skipped.set(heartbeatOf(context), noHandlerError());
      return handleEvent.apply(self, args);
    });
  }
}

const heartbeatOf = (context: unknown): object => callMethod(context, 'getHeartbeat') as object;
