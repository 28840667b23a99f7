import { freePort } from '../../servers/src/free-port.js';
import { kill, launch, type RunningServer, untilListening } from '../../servers/src/server-process.js';
import { describeWith } from './programs.js';

export const describeWithRabbitmq = describeWith(
  'rabbitmq-server',
  'install RabbitMQ (Debian: apt-get install rabbitmq-server) and put /usr/lib/rabbitmq/bin first in PATH',
);
export const describeWithKafka = describeWith('kcat', 'install kcat (Debian: apt-get install kcat)');
export const describeWithNats = describeWith(
  'nats-server',
  'install NATS (Debian: apt-get install nats-server)',
);
export const describeWithMqtt = describeWith(
  'mosquitto',
  'install Mosquitto (Debian: apt-get install mosquitto)',
);

export { startKafka } from '../../servers/src/kafka-server.js';
export { startRabbitmq } from '../../servers/src/rabbitmq-server.js';

async function startOnFreePort(program: string, argsFor: (port: string) => string[]): Promise<RunningServer> {
  const port = await freePort();
  const server = launch(program, argsFor(String(port)));
  await untilListening(port, server);
  return { port, stop: () => kill(server) };
}

export const startNats = (): Promise<RunningServer> =>
  startOnFreePort('nats-server', (port) => ['-a', '127.0.0.1', '-p', port]);

/** With no configuration it listens on loopback only. */
export const startMqtt = (): Promise<RunningServer> => startOnFreePort('mosquitto', (port) => ['-p', port]);
