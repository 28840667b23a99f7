// Sends events to two processes through deploys, an outage, a cut connection and SIGKILL, on RabbitMQ and on Kafka.
import { startPostgres } from '../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../libs/servers/src/redis-server.js';
import { drillKafka } from './events/kafka-drill.js';
import { drillRabbitmq } from './events/rabbitmq-drill.js';
import { report } from './twice/crew.js';

const giveUpAt = Date.now() + 160_000;
const [redis, postgres] = await Promise.all([RedisServer.start(), startPostgres()]);

try {
  await postgres.pool.query('create table handled (way text, id int)');
  const stores = { redisUrl: redis.url, postgres, giveUpAt };
  // Side by side, since Kafka's default timeouts leave it idle for most of its run.
  const drills = [drillRabbitmq(stores), drillKafka(stores)] as const;
  await Promise.allSettled(drills);
  const [rabbitmq, kafka] = await Promise.all(drills);

  const rows = Object.keys({ ...rabbitmq.figures, ...rabbitmq.faults }).map((name) => [
    name,
    {
      RabbitMQ: rabbitmq.figures[name] ?? rabbitmq.faults[name],
      ...(name in { ...kafka.figures, ...kafka.faults } && {
        Kafka: kafka.figures[name] ?? kafka.faults[name],
      }),
    },
  ]);
  report(
    Object.fromEntries(rows) as object,
    [rabbitmq, kafka].every(({ faults }) => Object.values(faults).every((count) => count === 0)),
  );
} finally {
  await Promise.all([postgres.stop(), redis.stop()]);
}
