import { callMethod, readText } from '../../../errors/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import {
  type Broker,
  type Delivery,
  type HeaderChanges,
  headerText,
  type OnUnhandled,
  type Server,
  withHeaders,
} from './broker.js';
import { CONSUMER } from './consumer.options.js';

const GROUP_HEADER = 'x-breakwater-group';
const HEARTBEAT_MS = 1_000;

interface Message {
  readonly offset: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: Readonly<Record<string, unknown>>;
}

/** What kafkajs gives to `eachBatch`. */
interface Batch {
  readonly batch: {
    readonly topic: string;
    readonly partition: number;
    readonly messages: readonly Message[];
  };
  readonly heartbeat: () => Promise<void>;
  /** Returns the function that resumes the partition. */
  readonly pause: () => () => void;
  resolveOffset(offset: string): void;
  uncommittedOffsets(): unknown;
  commitOffsetsIfNecessary(offsets?: unknown): Promise<void>;
  isRunning(): boolean;
  isStale(): boolean;
}

interface KafkaConsumer {
  readonly events: { readonly GROUP_JOIN: string };
  on(
    event: string,
    listener: (event: { payload: { memberAssignment: Record<string, number[]> } }) => void,
  ): unknown;
}

interface RunOptions {
  readonly autoCommit?: boolean;
  readonly eachMessage: (payload: object) => Promise<void>;
}

/** The first message of a partition that is paused for it. */
interface Postponed {
  readonly batch: Batch;
  readonly offset: string;
  readonly headers: HeaderChanges;
  readonly timer: NodeJS.Timeout;
  readonly onClose: (() => Promise<void>) | undefined;
}

export class Kafka implements Broker {
  /** While a message waits here, so do the consumer's other partitions. */
  readonly holdLimitMs = 2_000;
  /** One per partition at most. */
  readonly postponed = new Map<string, Postponed>();
  /** By the heartbeat function, which is all of a message that Nest passes on untouched. */
  private readonly deliveries = new WeakMap<object, KafkaDelivery>();

  constructor(
    readonly server: Server,
    private readonly onUnhandled: OnUnhandled,
  ) {
    // `eachMessage` commits a message when its handler returns, so one that must come again needs `eachBatch`.
    wrap(server, 'bindEvents', (self, args, bindEvents) => {
      const consumer = args[0] as KafkaConsumer;
      consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => this.forgetAllBut(payload.memberAssignment));
      wrap(consumer, 'run', (own, [given], run) => {
        const eachBatch = (batch: Batch): Promise<void> => this.handle(batch, given as RunOptions);
        return run.call(own, {
          ...(given as RunOptions),
          eachMessage: undefined,
          eachBatchAutoResolve: false,
          eachBatch,
        });
      });
      return bindEvents.apply(self, args);
    });
  }

  deliveryOf(context: unknown, pattern: unknown): Delivery {
    const delivery = this.deliveries.get(callMethod(context, 'getHeartbeat') as object)!;
    return delivery.take(pattern instanceof RegExp);
  }

  async close(): Promise<void> {
    const all = [...this.postponed.values()];
    this.postponed.clear();
    for (const { timer } of all) clearTimeout(timer);
    for (const { batch, onClose } of all)
      await onClose?.()
        .then(() => commit(batch))
        .catch(() => undefined);
  }

  private async handle(batch: Batch, { eachMessage, autoCommit }: RunOptions): Promise<void> {
    const { topic, partition, messages } = batch.batch;
    const isOurs = this.server.getHandlerByPattern(topic)?.extras?.[CONSUMER] !== undefined;
    // kafkajs sends none while a handler runs, and the group would give the message to another member.
    const beating = setInterval(() => void batch.heartbeat().catch(() => undefined), HEARTBEAT_MS);
    try {
      for (const message of messages) {
        if (!batch.isRunning() || batch.isStale()) return;
        const [delivery, heartbeat] = [new KafkaDelivery(message, batch, this), () => batch.heartbeat()];
        this.deliveries.set(heartbeat, delivery);
        await eachMessage({ topic, partition, message, heartbeat, pause: batch.pause }).catch(
          (error: unknown) => {
            if (!isOurs) throw error;
            return this.onUnhandled(delivery.take(false), error);
          },
        );
        if (delivery.isPending) return;
        batch.resolveOffset(message.offset);
        await (isOurs && autoCommit === false ? commit(batch) : batch.commitOffsetsIfNecessary());
        await batch.heartbeat();
      }
    } finally {
      clearInterval(beating);
    }
  }

  private forgetAllBut(assignment: Readonly<Record<string, readonly number[]>>): void {
    for (const [place, { batch }] of this.postponed)
      if (!assignment[batch.batch.topic]?.includes(batch.batch.partition)) this.postponed.delete(place);
  }
}

const commit = (batch: Batch): Promise<void> => batch.commitOffsetsIfNecessary(batch.uncommittedOffsets());

class KafkaDelivery implements Delivery {
  readonly isLost = false;
  isForOthers = false;
  /** A consumer has taken it, and has not acknowledged it. The partition is then fetched from it again. */
  isPending = false;
  private carried: HeaderChanges = {};

  constructor(
    private readonly message: Message,
    private readonly batch: Batch,
    private readonly kafka: Kafka,
  ) {}

  take(isMatchedByPattern: boolean): this {
    const earlier = this.kafka.postponed.get(this.place);
    this.kafka.postponed.delete(this.place);
    if (earlier?.offset === this.message.offset) this.carried = earlier.headers;
    const group = this.header(GROUP_HEADER);
    const isStrayLetter = isMatchedByPattern && this.batch.batch.topic.endsWith('.dead');
    this.isForOthers = group !== undefined && (group !== this.group || isStrayLetter);
    this.isPending = true;
    return this;
  }

  header(name: string): string | undefined {
    return this.carried[name] ?? headerText(this.message.headers?.[name]);
  }

  acknowledge(): void {
    this.isPending = false;
    this.batch.resolveOffset(this.message.offset);
  }

  async giveBack(): Promise<void> {
    this.batch.pause();
  }

  /** A copy in the topic would reach every other group too. */
  async handOver(): Promise<boolean> {
    return false;
  }

  async postpone(headers: HeaderChanges, waitMs: number, onClose: Postponed['onClose']): Promise<void> {
    const { batch, message } = this;
    const resume = batch.pause();
    const timer = setTimeout(() => batch.isRunning() && resume(), waitMs).unref();
    this.kafka.postponed.set(this.place, { batch, offset: message.offset, headers, timer, onClose });
  }

  async copyToDeadLetters(name: string | undefined, changes: HeaderChanges): Promise<void> {
    const { key, value, headers } = this.message;
    const [, , producer] = this.kafka.server.unwrap() as [
      unknown,
      unknown,
      { send(record: object): Promise<unknown> },
    ];
    const messages = [
      { key, value, headers: withHeaders(headers, { ...changes, [GROUP_HEADER]: this.group }) },
    ];
    await producer.send({ topic: name ?? `${this.batch.batch.topic}.dead`, acks: -1, messages });
  }

  private get place(): string {
    return `${this.batch.batch.topic}/${this.batch.batch.partition}`;
  }

  private get group(): string | undefined {
    return readText(this.kafka.server, 'groupId');
  }
}
