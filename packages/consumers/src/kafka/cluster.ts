import { ConfigurationError } from '../../../core/src/index.js';
import { wrap } from '../../../platform/src/internal.js';
import type { Cluster } from './kafkajs.js';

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

/** After a timeout, kafkajs would send its retries over the same silent connection. */
export function dropConnectionsTo({ brokerPool }: Cluster, address: string): void {
  for (const broker of [brokerPool.seedBroker, ...Object.values(brokerPool.brokers)])
    if (broker?.brokerAddress === address)
      for (const { socket } of broker.connectionPool.pool)
        socket?.destroy(new Error('The broker did not answer in time'));
}
