import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { now } from '../../../platform/src/internal.js';
import { isReadOnlyError } from './read-only.js';
import { MAX_SILENCE_MS, SilenceWatch, SilentConnectionError } from './silence-watch.js';

/** What `reconnectOnError` returns to have ioredis reconnect and send the refused command again. */
const RECONNECT_AND_RESEND = 2;
/** The name may lead to the old primary for a while yet. */
const READ_ONLY_RECONNECT_EVERY_MS = 1_000;
const RECONNECT_STEP_MS = 50;
const MAX_RECONNECT_DELAY_MS = 2_000;

/** Commands wait through an outage, so that finished work can still be recorded. Each caller has its own limit. */
const OUTWAITS_OUTAGES = {
  maxRetriesPerRequest: null,
  enableOfflineQueue: true,
  commandTimeout: undefined,
  lazyConnect: false,
  autoResendUnfulfilledCommands: true,
};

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
    original: Redis | Cluster,
    private readonly onError: (error: unknown) => void,
  ) {
    // A cluster's replica redirects to its primary, and ioredis follows that by itself.
    this.client = this.adopt(
      'nodes' in original ? original.duplicate() : original.duplicate(this.optionsFrom(original)),
    );
    this.watch.start();
  }

  close(): void {
    this.watch.stop();
    for (const client of this.clients.splice(0)) if (client.status !== 'end') client.disconnect();
  }

  private adopt(client: Redis | Cluster): Redis | Cluster {
    this.clients.push(client);
    client.on('error', this.onError);
    const duplicate = client.duplicate.bind(client) as (...args: unknown[]) => Redis | Cluster;
    return Object.assign(client, { duplicate: (...args: unknown[]) => this.adopt(duplicate(...args)) });
  }

  private optionsFrom({ options, condition }: Redis): Omit<RedisOptions, 'replyMapping'> {
    let wasRefused = false;
    let lastRefusalAt = -Infinity;
    return {
      ...OUTWAITS_OUTAGES,
      db: condition?.select ?? options.db,
      sentinelCommandTimeout: options.sentinelCommandTimeout ?? MAX_SILENCE_MS,
      reconnectOnError: (error) => {
        if (!isReadOnlyError(error)) return options.reconnectOnError?.(error) ?? false;
        wasRefused = true;
        this.onError(error);
        return RECONNECT_AND_RESEND;
      },
      // The original's strategy may give up, but then a connection that we dropped would never be replaced.
      retryStrategy: (attempt) => {
        const given = options.retryStrategy?.(attempt);
        const delay =
          typeof given === 'number' ? given : Math.min(attempt * RECONNECT_STEP_MS, MAX_RECONNECT_DELAY_MS);
        if (!wasRefused) return delay;
        const isRefusedAgain = now() - lastRefusalAt < 2 * READ_ONLY_RECONNECT_EVERY_MS;
        wasRefused = false;
        lastRefusalAt = now();
        return isRefusedAgain ? Math.max(delay, READ_ONLY_RECONNECT_EVERY_MS) : delay;
      },
    };
  }

  private replaceSilent(node: Redis): void {
    const error = new SilentConnectionError();
    this.onError(error);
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
