// Sends events to two processes through a deploy, a dependency's outage, SIGKILL and a restart of RabbitMQ.
// A handler that requeues by hand gets the same events, for comparison.
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';
import { Redis } from 'ioredis';
import { FlakyServer } from '../../../libs/flaky-server/src/index.js';
import { startPostgres } from '../../../libs/postgres-server/src/index.js';
import { startRabbitmq } from '../../../libs/rabbitmq-server/src/index.js';
import { RedisServer } from '../../../libs/redis-server/src/index.js';
import type { Order, Way } from './events/consumer-process.js';
import { Crew, report } from './twice/crew.js';

const PER_PHASE = 500;
const OUTAGE_MS = 8_000;
const WAYS: readonly Way[] = ['consumer', 'requeue'];
const GIVE_UP_AT = Date.now() + 200_000;

const [broker, redisServer, postgres, dependency] = await Promise.all([
  startRabbitmq(),
  RedisServer.start(),
  startPostgres(),
  FlakyServer.start(),
]);
const redis = new Redis(redisServer.url);
const [consumers, requeuers] = WAYS.map(
  (way) =>
    new Crew(new URL('events/consumer-process.js', import.meta.url), [
      way,
      broker.url,
      redisServer.url,
      String(postgres.port),
      dependency.url,
    ]),
) as [Crew<string>, Crew<string>];
const isPoison = (id: number): boolean => id % 100 === 99;
/** The reason of each dead letter. */
const dead = new Map<number, string>();
let sent = 0;

async function onChannel(work: (channel: amqp.ConfirmChannel) => Promise<unknown>): Promise<void> {
  const connection = await amqp.connect(broker.url);
  await work(await connection.createConfirmChannel()).finally(() => connection.close());
}

async function send(channel: amqp.ConfirmChannel): Promise<void> {
  for (const end = sent + PER_PHASE; sent < end; sent++) {
    const data: Order = { id: sent, isPoison: isPoison(sent) };
    for (const way of WAYS)
      channel.sendToQueue(way, Buffer.from(JSON.stringify({ pattern: 'order', data })), {
        persistent: true,
        messageId: `order-${sent}`,
      });
  }
  await channel.waitForConfirms();
}

async function handledBy(way: Way): Promise<number[]> {
  return (await postgres.pool.query<{ id: number }>('select id from handled where way = $1', [way])).rows.map(
    ({ id }) => id,
  );
}

/** Gives how many events are neither handled nor dead letters in the end. */
async function untilSettled(): Promise<number> {
  for (;;) {
    await onChannel(async (channel) => {
      for (let letter; (letter = await channel.get('consumer.dead', { noAck: true }));)
        dead.set(
          Number(String(letter.properties.messageId).slice('order-'.length)),
          String(letter.properties.headers!['x-breakwater-reason']),
        );
    });
    const open = sent - new Set([...(await handledBy('consumer')), ...dead.keys()]).size;
    if (open === 0 || Date.now() > GIVE_UP_AT) return open;
    await sleep(250);
  }
}

const replaceAll = async (signal: NodeJS.Signals): Promise<void> => {
  for (let turn = 0; turn < 2; turn++)
    await Promise.all([consumers.replace(signal), requeuers.replace(signal)]);
};

async function phase(trouble: () => Promise<unknown>): Promise<number> {
  await onChannel(send);
  await trouble();
  return untilSettled();
}

try {
  await postgres.pool.query('create table handled (way text, id int)');
  await onChannel((channel) =>
    Promise.all([...WAYS, 'consumer.dead'].map((queue) => channel.assertQueue(queue))),
  );
  dependency.always({ delayMs: 100 });
  await Promise.all([consumers.add(), consumers.add(), requeuers.add(), requeuers.add()]);

  await phase(() => replaceAll('SIGTERM'));
  await dependency.stop();
  await phase(() => sleep(OUTAGE_MS).then(() => dependency.listen()));
  const deadBeforeAnyCrash = [...dead.keys()].filter((id) => !isPoison(id)).length;
  await phase(() => replaceAll('SIGKILL'));
  const lost = await phase(() =>
    sleep(500)
      .then(() => broker.kill())
      .then(() => sleep(1_000))
      .then(() => broker.restart()),
  );

  const twice = async (way: Way): Promise<number> =>
    handledBy(way).then((ids) => ids.length - new Set(ids).size);
  const perEvent = async (way: Way): Promise<number> =>
    +(Number(await redis.get(`deliveries:${way}`)) / sent).toFixed(2);
  const faults = { lost, handledTwice: await twice('consumer'), deadBeforeAnyCrash };
  const figures = {
    events: sent,
    poison: [...dead.keys()].filter(isPoison).length,
    inDoubtAfterACrash: [...dead.values()].filter((reason) => reason === 'in-doubt').length,
    deliveriesPerEvent: await perEvent('consumer'),
    deliveriesPerEventByRequeue: await perEvent('requeue'),
    handledTwiceByRequeue: await twice('requeue'),
  };
  report(
    { ...figures, ...faults },
    Object.values(faults).every((count) => count === 0),
  );
} finally {
  consumers.stop();
  requeuers.stop();
  redis.disconnect();
  await Promise.all([broker.stop(), dependency.stop(), postgres.stop(), redisServer.stop()]);
}
