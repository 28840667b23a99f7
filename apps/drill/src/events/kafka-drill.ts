import { setTimeout as sleep } from 'node:timers/promises';
import { Kafka, type KafkaMessage, logLevel, Partitioners } from 'kafkajs';
import { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { startKafka } from '../../../../libs/servers/src/kafka-server.js';
import { KafkaProxy } from '../../../../libs/test-kit/src/kafka-proxy.js';
import type { Order } from './consumer-process.js';
import { type BrokerClient, type Collected, EventsDrill, type Result, type Stores } from './events-drill.js';

/** On default options, each change of members takes the mock cluster 30 s, so one process is replaced at a time. */
export async function drillKafka(stores: Stores): Promise<Result> {
  const [broker, dependency] = await Promise.all([startKafka(), FlakyServer.start()]);
  const proxy = await KafkaProxy.start(broker.port);
  const client = new KafkaClient(broker.port);
  const address = String(proxy.port);
  const drill = new EventsDrill(stores, { way: 'kafka', ordersPerPhase: 100, client, dependency, address });
  const { consumers } = drill;

  try {
    await drill.inTime(Promise.all([client.connect(), consumers.add(), consumers.add()]));
    // The group is new, so the deploy finds partitions on which no event has been handled yet.
    await drill.outage(() => consumers.replace('SIGTERM'));
    await drill.phase(async () => proxy.dropConnections());
    drill.noteFirstCrash();
    await drill.phase(async () => {
      consumers.members.shift()!.child.kill('SIGKILL');
      // Or the mock's rebalance could end before the dead member's session does, and a second one would follow.
      await sleep(2_000);
      await consumers.add();
    });
    return await drill.result();
  } finally {
    consumers.stop();
    proxy.stop();
    await client.disconnect();
    await Promise.all([broker.stop(), dependency.stop()]);
  }
}

class KafkaClient implements BrokerClient {
  private readonly producer;
  private readonly reader;
  private readonly received: { readonly topic: string; readonly message: KafkaMessage }[] = [];

  constructor(port: number) {
    const kafka = new Kafka({ brokers: [`127.0.0.1:${port}`], logLevel: logLevel.NOTHING });
    this.producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    this.reader = kafka.consumer({ groupId: 'drill', maxWaitTimeInMs: 200 });
  }

  async connect(): Promise<void> {
    await this.producer.connect();
    await this.reader.subscribe({ topics: ['order.dead', 'note.dead', 'replies'], fromBeginning: true });
    await this.reader.run({ eachMessage: async (payload) => void this.received.push(payload) });
  }

  disconnect(): Promise<unknown> {
    return Promise.allSettled([this.producer.disconnect(), this.reader.disconnect()]);
  }

  sendEvents(topic: string, orders: readonly Order[]): Promise<unknown> {
    const messages = orders.map((order) => ({ key: String(order.id), value: JSON.stringify(order) }));
    return this.producer.send({ topic, messages });
  }

  sendRequests(count: number): Promise<unknown> {
    const messages = Array.from({ length: count }, (_, index) => ({
      value: `request-${index}`,
      headers: { kafka_correlationId: `request-${index}`, kafka_replyTopic: 'replies' },
    }));
    return this.producer.send({ topic: 'echo', messages });
  }

  async collect({ dead, answered }: Collected): Promise<void> {
    for (const { topic, message } of this.received.splice(0)) {
      const header = (name: string): string => String(message.headers?.[name]);
      if (topic !== 'replies') dead.set(Number(String(message.key)), header('x-breakwater-reason'));
      else if (String(message.value) === header('kafka_correlationId')) answered.add(String(message.value));
    }
  }
}
