import type { Kafka, Message, Producer, ProducerConfig, ProducerRecord } from 'kafkajs';
import { read, StoreTimeout, waitAtMost } from '../../../platform/src/internal.js';
import type { Server } from '../broker/broker-adapter.js';

const STORE_TIMEOUT_MS = 30_000;
const DISCONNECT_TIMEOUT_MS = 1_000;
const GZIP = 1;
const TOO_LARGE: readonly unknown[] = ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE'];

interface TopicProducer {
  readonly producer: Producer;
  readonly connected: Promise<void>;
  sending: number;
}

/**
 * One producer for each dead-letter topic, replaced after any failure. A kafkajs producer stays on a silent connection,
 * and one missing topic fails its sends to the others, so Nest's own, which sends the replies, is not used.
 */
export class DeadLetterProducers {
  private readonly byTopic = new Map<string, TopicProducer>();

  constructor(private readonly server: Server) {}

  async store(topic: string, message: Message): Promise<void> {
    const used = this.byTopic.get(topic) ?? this.open(topic);
    used.sending += 1;
    const sent = send(used, { topic, acks: -1, messages: [message] });
    try {
      await new StoreTimeout(STORE_TIMEOUT_MS).run(
        () => sent,
        (problem, cause) => cause ?? new Error(`Kafka ${problem}`),
      );
    } catch (error) {
      if (this.byTopic.get(topic) === used) this.byTopic.delete(topic);
      throw error;
    } finally {
      void Promise.allSettled([sent]).then(async () => {
        if (--used.sending === 0 && this.byTopic.get(topic) !== used) await disconnect(used);
      });
    }
  }

  async close(): Promise<void> {
    const all = [...this.byTopic.values()];
    this.byTopic.clear();
    await waitAtMost(DISCONNECT_TIMEOUT_MS, Promise.all(all.map(disconnect)));
  }

  private open(topic: string): TopicProducer {
    const [client] = this.server.unwrap() as [Kafka];
    const { allowAutoTopicCreation, createPartitioner }: ProducerConfig = this.server.options?.producer ?? {};
    const producer = client.producer({ allowAutoTopicCreation, createPartitioner, retry: { retries: 2 } });
    const opened = { producer, connected: producer.connect(), sending: 0 };
    this.byTopic.set(topic, opened);
    return opened;
  }
}

/** The broker's size limit applies after compression, so an event that arrived compressed may fit only that way. */
async function send({ producer, connected }: TopicProducer, record: ProducerRecord): Promise<void> {
  await connected;
  try {
    await producer.send(record);
  } catch (error) {
    if (!TOO_LARGE.includes(read(error, 'type'))) throw error;
    await producer.send({ ...record, compression: GZIP });
  }
}

const disconnect = ({ producer }: TopicProducer): Promise<void> =>
  producer.disconnect().catch(() => undefined);
