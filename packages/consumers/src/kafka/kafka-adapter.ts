import { callMethod, type Flag, read, readText, waitAtMost, wrap } from '../../../platform/src/internal.js';
import {
  type BrokerAdapter,
  type BrokerMessage,
  noHandlerError,
  type OnUnhandled,
  type Server,
} from '../broker/broker-adapter.js';
import type { ConsumerStatus } from '../broker/consumer-status.js';
import { consumerIn } from '../options/declaration.js';
import { type BatchHost, BatchRun, type Outcome } from './batch-run.js';
import { dropConnectionsTo, onNextCluster } from './cluster.js';
import { DeadLetterProducers } from './dead-letter-producers.js';
import { fetchWithout } from './fetch-filter.js';
import { GroupMembership } from './group-membership.js';
import { KafkaMessage, type MessageServices } from './kafka-message.js';
import type {
  BatchPayload,
  Cluster,
  KafkaConsumer,
  RawMessage,
  RunOptions,
  TopicPartition,
} from './kafkajs.js';
import { Partitions } from './partitions.js';

/** The default of kafkajs. */
const REBALANCE_TIMEOUT_MS = 60_000;
const START_TIMEOUT_MS = 5_000;

/** Connects `@Consumer` to Nest's Kafka server and its kafkajs consumer. */
export class KafkaAdapter implements BrokerAdapter {
  /** An event that waits any longer has its progress committed, and lets the other partitions pass. */
  readonly holdLimitMs = 250;
  private readonly partitions = new Partitions();
  private readonly services: MessageServices;
  /** Keyed by the heartbeat function, the only part of a message that Nest passes on unchanged. */
  private readonly messages = new WeakMap<object, KafkaMessage>();
  /** Why Nest skipped a message, by the message or by its heartbeat function. */
  private readonly skipped = new WeakMap<object, unknown>();
  private group: GroupMembership | undefined;
  private isClosed = false;
  private onStarted = (): void => undefined;

  constructor(
    private readonly server: Server,
    private readonly onUnhandled: OnUnhandled,
    private readonly status: ConsumerStatus,
    private readonly stopping: Flag,
  ) {
    const deadLetters = new DeadLetterProducers(server);
    this.services = { groupId: readText(server, 'groupId'), deadLetters, stopping };
    let cluster: Cluster;
    wrap(server, 'start', (self, args, start) => {
      onNextCluster(read(server, 'client') as object, (made) => this.watchGroup((cluster = made)));
      return start.apply(self, args);
    });
    wrap(server, 'bindEvents', (self, args, bindEvents) => {
      this.watchConsumer(args[0] as KafkaConsumer, cluster);
      return bindEvents.apply(self, args);
    });
    this.trackSkippedMessages();
  }

  toBrokerMessage(context: unknown, pattern: unknown): BrokerMessage {
    return this.messages.get(heartbeatOf(context))!.take(pattern);
  }

  /** Waits for the running events, as before a rebalance. */
  drain(): Promise<void> {
    const limitMs = Number(read(this.server.options, 'consumer', 'rebalanceTimeout') ?? REBALANCE_TIMEOUT_MS);
    return this.partitions.finishRuns(this.isClosed ? 0 : limitMs);
  }

  close(): Promise<void> {
    // A handler that is still running has outlasted the drain, and is not awaited again.
    this.isClosed = true;
    return this.services.deadLetters.close();
  }

  private hasConsumer(topic: string): boolean {
    return consumerIn(this.server.getHandlerByPattern(topic)?.extras) !== undefined;
  }

  private watchGroup(cluster: Cluster): void {
    this.group = new GroupMembership(cluster, this.partitions, {
      hasConsumer: (topic) => this.hasConsumer(topic),
      beforeRevoke: () => this.drain(),
      fetch: (request, send) => {
        this.onStarted();
        return fetchWithout((place) => this.skipsFetch(place), request, send);
      },
    });
  }

  private skipsFetch(place: TopicPartition): boolean {
    return this.partitions.get(place).skipsFetch() || (this.stopping.raised && this.hasConsumer(place.topic));
  }

  private watchConsumer(consumer: KafkaConsumer, cluster: Cluster): void {
    const { partitions, status } = this;
    const reportStopped = (error: unknown): void => {
      this.onStarted();
      if (!this.stopping.raised) status.stopped(error);
    };
    consumer.on('consumer.crash', ({ payload }) => reportStopped(payload.error));
    consumer.on('consumer.group_join', ({ payload }) => {
      status.running();
      if (Object.keys(payload.memberAssignment).length === 0) this.onStarted();
    });
    consumer.on('consumer.network.request_timeout', ({ payload }) =>
      dropConnectionsTo(cluster, payload.broker),
    );
    consumer.on('consumer.commit_offsets', ({ payload }) => {
      for (const { topic, partitions: offsets } of payload.topics)
        for (const { partition, offset } of offsets)
          partitions.get({ topic, partition }).progress.markCommitted(String(offset));
    });

    // Only the app and Nest call these methods. kafkajs's own calls do not go through them.
    const after = (method: string, note: (argument: unknown) => void): unknown =>
      wrap(consumer, method, (self, args, original) => {
        const result = original.apply(self, args);
        note(args[0]);
        return result;
      });
    after('seek', (place) => partitions.get(place as TopicPartition).onSeek());
    for (const method of ['stop', 'disconnect'])
      after(method, () => reportStopped(new Error(`The app called ${method}() on the Kafka consumer`)));

    wrap(consumer, 'run', async (self, [options], run) => {
      const started = new Promise<void>((resolve) => (this.onStarted = resolve));
      await run.call(self, this.inBatches(consumer, options as RunOptions));
      // A new group begins at the topic's end, and would miss an event that is sent just after `listen()`.
      await waitAtMost(START_TIMEOUT_MS, started);
    });
  }

  /** `eachMessage` commits a message when its handler returns, so one that must come again needs `eachBatch`. */
  private inBatches(consumer: KafkaConsumer, options: RunOptions): object {
    if (!options?.eachMessage) return options;
    const host: BatchHost = {
      consumer,
      autoCommit: options.autoCommit !== false,
      stopping: this.stopping,
      detachedAt: -Infinity,
      deliver: (message, run) => this.deliver(message, run, options),
    };
    const eachBatch = async (payload: BatchPayload): Promise<unknown> => {
      const partition = this.partitions.get(payload.batch);
      // Either way the batch is fetched again later.
      if (partition.run) return (partition.isExcluded = true);
      if (this.group?.joining && this.hasConsumer(partition.topic)) return this.group.joining;
      return new BatchRun(payload, partition, host).start();
    };
    return { ...options, eachMessage: undefined, eachBatchAutoResolve: false, eachBatch };
  }

  private async deliver(message: RawMessage, run: BatchRun, { eachMessage }: RunOptions): Promise<Outcome> {
    const { batch, pause } = run.payload;
    const hasConsumer = this.hasConsumer(batch.topic);
    const heartbeat = (): Promise<void> => run.payload.heartbeat();
    const brokerMessage = new KafkaMessage(message, run, this.services);
    this.messages.set(heartbeat, brokerMessage);
    if (hasConsumer) run.startMonitoring();
    try {
      await eachMessage({ topic: batch.topic, partition: batch.partition, message, heartbeat, pause });
      const reason = this.skipped.get(message) ?? this.skipped.get(heartbeat);
      if (hasConsumer && reason) throw reason as Error;
    } catch (error) {
      if (!hasConsumer) throw error;
      await this.onUnhandled(brokerMessage.take(), error);
    }
    return brokerMessage.outcome;
  }

  /** Nest logs and skips a message that its parser refuses, or whose deserialized pattern has no handler. */
  private trackSkippedMessages(): void {
    const { server, skipped } = this;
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
