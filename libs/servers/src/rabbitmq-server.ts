import { execFile } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { freePort } from './free-port.js';
import { serverHome } from './server-home.js';
import { kill, launch, type RunningServer, untilListening } from './server-process.js';

export interface Rabbitmq extends RunningServer {
  readonly url: string;
  /** Ends the server at once, and keeps its data. */
  kill(): Promise<void>;
  restart(): Promise<void>;
  /** Runs `rabbitmqctl` on this server. */
  control(...args: string[]): Promise<unknown>;
  /** While the alarm is on, the server stops reading from each connection that publishes. */
  setMemoryAlarm(isOn: boolean): Promise<unknown>;
}

/** A new RabbitMQ on loopback, with its own folders and its own Erlang port mapper. */
export async function startRabbitmq(): Promise<Rabbitmq> {
  const { directory, options } = serverHome('rabbitmq');
  const [port, mapperPort, clusterPort] = [await freePort(), await freePort(), await freePort()];
  writeFileSync(`${directory}/plugins`, '[].');
  writeFileSync(
    `${directory}/rabbitmq.conf`,
    `listeners.tcp.1 = 127.0.0.1:${port}\ndistribution.listener.interface = 127.0.0.1\n`,
  );
  const env = {
    PATH: process.env.PATH,
    HOME: directory,
    ERL_EPMD_PORT: String(mapperPort),
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: String(clusterPort),
    RABBITMQ_CONFIG_FILE: `${directory}/rabbitmq.conf`,
    RABBITMQ_CONF_ENV_FILE: `${directory}/none`,
    RABBITMQ_ENABLED_PLUGINS_FILE: `${directory}/plugins`,
    RABBITMQ_MNESIA_BASE: `${directory}/data`,
    RABBITMQ_LOG_BASE: `${directory}/log`,
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false',
  };
  const mapper = launch('epmd', ['-address', '127.0.0.1', '-port', String(mapperPort)], options);
  await untilListening(mapperPort, mapper);
  let server = launch('rabbitmq-server', [], { ...options, env });
  await untilListening(port, server);
  const control = (...args: string[]): Promise<unknown> =>
    promisify(execFile)('rabbitmqctl', args, { ...options, env });
  return {
    control,
    setMemoryAlarm: (isOn) => control('set_vm_memory_high_watermark', isOn ? '0' : '0.4'),
    port,
    url: `amqp://127.0.0.1:${port}`,
    kill: () => kill(server),
    restart: () => untilListening(port, (server = launch('rabbitmq-server', [], { ...options, env }))),
    async stop() {
      await Promise.all([kill(server), kill(mapper)]);
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
