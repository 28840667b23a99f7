import type { Cluster, Redis } from 'ioredis';
import { read } from '../../../platform/src/internal.js';
import { keepOnPrimary, type ReplicaHandling } from './read-only.js';
import { MAX_SILENCE_MS, SilenceWatch, SilentConnectionError } from './silence-watch.js';

/** Commands wait through an outage, so that finished work can still be recorded. Each caller has its own limit. */
const WAIT_THROUGH_OUTAGES = {
  maxRetriesPerRequest: null,
  enableOfflineQueue: true,
  commandTimeout: undefined,
  lazyConnect: false,
  autoResendUnfulfilledCommands: true,
};

function copyOf(original: Redis | Cluster): Redis | Cluster {
  // BullMQ would wait on a lazy client's first `connect()` alone, which never succeeds if that one attempt fails.
  if ('nodes' in original) return original.duplicate([], { lazyConnect: false });
  const { options, condition } = original;
  return original.duplicate({
    ...WAIT_THROUGH_OUTAGES,
    db: condition?.select ?? options.db,
    sentinelCommandTimeout: options.sentinelCommandTimeout ?? MAX_SILENCE_MS,
  });
}

/**
 * A client of our own, with the settings of another. It replaces a connection that has gone silent or leads to a
 * replica, and so does each duplicate of it, such as the one on which a BullMQ worker waits for jobs.
 */
export class OwnConnection {
  readonly client: Redis | Cluster;
  private readonly clients: (Redis | Cluster)[] = [];
  private readonly watch = new SilenceWatch(
    () => this.clients,
    (node) => this.replaceSilent(node),
  );

  constructor(
    private readonly original: Redis | Cluster,
    private readonly handling: ReplicaHandling,
  ) {
    this.client = this.adopt(copyOf(original));
    this.watch.start();
  }

  close(): void {
    this.watch.stop();
    for (const client of this.clients.splice(0)) if (client.status !== 'end') client.disconnect();
  }

  private adopt(client: Redis | Cluster): Redis | Cluster {
    this.clients.push(client);
    client.on('error', this.handling.onError);
    // A cluster's replica redirects to its primary, and ioredis follows that by itself.
    if (!('nodes' in client)) keepOnPrimary(client, (this.original as Redis).options, this.handling);
    const duplicate = client.duplicate.bind(client) as (...args: unknown[]) => Redis | Cluster;
    return Object.assign(client, {
      duplicate: (...args: unknown[]) => {
        const copy = duplicate(...args);
        // ioredis makes a copy that must not reconnect, to hand over a connection during maintenance.
        return read(copy.options, 'retryStrategy') === null ? copy : this.adopt(copy);
      },
    });
  }

  private replaceSilent(node: Redis): void {
    const error = new SilentConnectionError();
    this.handling.onError(error);
    if (node.status === 'ready') failUnanswered(node, error);
    node.stream?.destroy();
  }
}

/** ioredis would send these again, though they may have run, and their callers gave up long ago. */
function failUnanswered({ commandQueue }: Redis, error: Error): void {
  const unanswered = commandQueue.toArray();
  commandQueue.clear();
  for (const item of unanswered) {
    // BullMQ asks for the version once, and never works if that fails.
    if (item.command.name === 'info') commandQueue.push(item);
    else item.command.reject(error);
  }
}
