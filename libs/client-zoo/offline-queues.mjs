import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { freePort } from '../servers/src/free-port.js';
import { RedisServer } from '../servers/src/redis-server.js';
import { CuttingProxy } from '../test-kit/src/cutting-proxy.js';
import { until } from '../test-kit/src/fixtures.js';

const COMMAND_TIMEOUT_MS = 100;
const RECONNECT_MS = 20;
const ignore = () => undefined;

/** Connects a client, and takes its server away until `arrivedOnceOnline()`. */
const offline = (connect) => async (atEnd) => {
  const server = await RedisServer.start();
  atEnd(() => server.stop());
  const [proxy, observer] = [await CuttingProxy.start(server.port), new Redis(server.url)];
  atEnd(() => [proxy.stop(), observer.disconnect()]);
  const client = connect(proxy.port, atEnd);
  await until(client.isReady);
  proxy.switchTo(await freePort());
  proxy.dropConnections();
  await until(() => !client.isReady());
  return {
    ...client,
    async arrivedOnceOnline() {
      proxy.switchTo(server.port);
      // Commands keep their order, so all that was queued has arrived once this is answered.
      await until(() => client.ping().catch(ignore));
      return observer.lrange('marks', 0, -1);
    },
  };
};

const ioredis = (write, options) =>
  offline((port, atEnd) => {
    const client = new Redis({
      host: '127.0.0.1',
      port,
      commandTimeout: COMMAND_TIMEOUT_MS,
      maxRetriesPerRequest: null,
      retryStrategy: () => RECONNECT_MS,
      ...options,
    }).on('error', ignore);
    atEnd(() => client.disconnect());
    return {
      isReady: () => client.status === 'ready',
      ping: () => client.ping(),
      write: (id) => write(client, id),
    };
  });

/** Each takes `atEnd`, and gives a client whose `write(id)` times out in its queue. */
export const OFFLINE_QUEUES = {
  ioredis: ioredis((client, id) => client.rpush('marks', id)),
  'ioredis with auto-pipelining': ioredis((client, id) => client.rpush('marks', id), {
    enableAutoPipelining: true,
  }),
  'node-redis': offline((port, atEnd) => {
    const socket = { host: '127.0.0.1', port, reconnectStrategy: () => RECONNECT_MS };
    const client = createClient({ socket, commandOptions: { timeout: COMMAND_TIMEOUT_MS } }).on(
      'error',
      ignore,
    );
    client.connect().catch(ignore);
    atEnd(() => client.destroy());
    return {
      isReady: () => client.isReady,
      ping: () => client.ping(),
      write: (id) => client.rPush('marks', id),
      dropsWhatTimedOut: true,
    };
  }),
};
