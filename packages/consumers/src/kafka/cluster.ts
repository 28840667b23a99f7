import type { Socket } from 'node:net';
import type { Cluster } from 'kafkajs';
import { ConfigurationError } from '../../../core/src/index.js';
import { read, wrap } from '../../../platform/src/internal.js';

/** Hands over the cluster of the next consumer that the client makes. kafkajs has no hooks for a group's requests. */
export function onNextCluster(client: object, use: (cluster: Cluster) => void): void {
  const key = Object.getOwnPropertySymbols(client).find(
    ({ description }) => description === 'private:Kafka:createCluster',
  );
  if (!key) throw new ConfigurationError('@Consumer cannot work with this Kafka client; install kafkajs 2.');
  const unwrap = wrap(client, key, (self, args, create) => {
    unwrap?.();
    const cluster = create.apply(self, args) as Cluster;
    use(cluster);
    return cluster;
  });
}

/** The private parts of a kafkajs broker that lead to its sockets. */
interface PooledBroker {
  readonly brokerAddress: string;
  readonly connectionPool: { readonly pool: readonly { readonly socket?: Socket }[] };
}

type BrokerPool = { readonly seedBroker?: PooledBroker; readonly brokers: Record<string, PooledBroker> };

/** After a timeout, kafkajs would send its retries over the same silent connection. */
export function dropConnectionsTo(cluster: Cluster, address: string): void {
  const { seedBroker, brokers } = read(cluster, 'brokerPool') as BrokerPool;
  for (const broker of [seedBroker, ...Object.values(brokers)])
    if (broker?.brokerAddress === address)
      for (const { socket } of broker.connectionPool.pool)
        socket?.destroy(new Error('The broker did not answer in time'));
}
