import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';
import { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { startRabbitmq } from '../../../../libs/servers/src/rabbitmq-server.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import type { Order } from './consumer-process.js';
import {
  type BrokerClient,
  type Collected,
  EventsDrill,
  HEALTHY,
  type Result,
  type Stores,
} from './events-drill.js';

const QUEUES = ['rabbitmq', 'requeue', 'rabbitmq.dead', 'replies'];

/** It also has a memory alarm and a restart of the broker. For comparison, a handler that requeues by hand gets the same orders. */
export async function drillRabbitmq(stores: Stores): Promise<Result> {
  const [broker, dependency] = await Promise.all([startRabbitmq(), FlakyServer.start()]);
  const proxy = await CuttingProxy.start(broker.port);
  const client = new RabbitmqClient(broker.url);
  const address = `amqp://127.0.0.1:${proxy.port}`;
  const drill = new EventsDrill(stores, {
    way: 'rabbitmq',
    ordersPerPhase: 300,
    client,
    dependency,
    address,
  });
  const crews = [drill.consumers, drill.crewOf('requeue')];
  const replaceAll = async (signal: NodeJS.Signals): Promise<void> => {
    for (let turn = 0; turn < 2; turn++) await Promise.all(crews.map((crew) => crew.replace(signal)));
  };
  let waitingAtTheAlarm = 0;

  try {
    await client.createQueues();
    await drill.inTime(Promise.all([...crews, ...crews].map((crew) => crew.add())));
    await drill.phase(() => replaceAll('SIGTERM'));
    await drill.outage();
    await drill.phase(async () => proxy.dropConnections());

    // Nothing can be sent during the alarm, so the orders are sent first, and handled slowly until it is on.
    dependency.always({ delayMs: 2_000 });
    await drill.phase(async () => {
      await broker.setMemoryAlarm(true);
      waitingAtTheAlarm = await drill.unhandled();
      dependency.always(HEALTHY);
      await drill.expectHandled('heldUpByTheAlarm');
      await broker.setMemoryAlarm(false);
    });

    drill.noteFirstCrash();
    await drill.phase(() => replaceAll('SIGKILL'));
    await drill.phase(async () => {
      await broker.kill();
      await sleep(1_000);
      await broker.restart();
    });

    const { figures, faults } = await drill.result();
    const byRequeue = {
      deliveriesPerEventByRequeue: await drill.deliveriesPerEvent('requeue'),
      handledTwiceByRequeue: await drill.handledTwice('requeue'),
    };
    return { figures: { ...figures, waitingAtTheAlarm, ...byRequeue }, faults };
  } finally {
    for (const crew of crews) crew.stop();
    proxy.stop();
    await Promise.all([broker.stop(), dependency.stop()]);
  }
}

/** Connects for each job, so that it outlives the broker's restart. */
class RabbitmqClient implements BrokerClient {
  constructor(private readonly url: string) {}

  createQueues(): Promise<void> {
    return this.onChannel((channel) => Promise.all(QUEUES.map((queue) => channel.assertQueue(queue))));
  }

  sendEvents(pattern: string, orders: readonly Order[]): Promise<void> {
    return this.onChannel((channel) => {
      for (const data of orders)
        for (const queue of pattern === 'order' ? ['rabbitmq', 'requeue'] : ['rabbitmq'])
          channel.sendToQueue(queue, toBody({ pattern, data }), {
            persistent: true,
            messageId: String(data.id),
          });
      return channel.waitForConfirms();
    });
  }

  sendRequests(count: number): Promise<void> {
    return this.onChannel((channel) => {
      for (let index = 0; index < count; index++) {
        const id = `request-${index}`;
        channel.sendToQueue('rabbitmq', toBody({ pattern: 'echo', data: id, id }), {
          replyTo: 'replies',
          correlationId: id,
        });
      }
      return channel.waitForConfirms();
    });
  }

  collect({ dead, answered }: Collected): Promise<void> {
    return this.onChannel(async (channel) => {
      for (let letter; (letter = await channel.get('rabbitmq.dead', { noAck: true }));)
        dead.set(
          Number(letter.properties.messageId),
          String(letter.properties.headers!['x-breakwater-reason']),
        );
      for (let reply; (reply = await channel.get('replies', { noAck: true }));) {
        const id = String(reply.properties.correlationId);
        if ((JSON.parse(reply.content.toString()) as { response?: unknown }).response === id)
          answered.add(id);
      }
    });
  }

  private async onChannel(work: (channel: amqp.ConfirmChannel) => Promise<unknown>): Promise<void> {
    const connection = await amqp.connect(this.url);
    await work(await connection.createConfirmChannel()).finally(() => connection.close());
  }
}

const toBody = (packet: object): Buffer => Buffer.from(JSON.stringify(packet));
