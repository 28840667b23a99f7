import type { Socket } from 'node:net';
import { readText } from '../../../platform/src/internal.js';
import type { IoredisClient } from './ioredis-client.js';
import type { RedisSession } from './redis-session.js';

/** ioredis's own default. */
const CONNECT_TIMEOUT_MS = 10_000;

/** Moves an ioredis client from a node that has become a replica to the primary that its address now leads to. */
export class PrimaryFinder {
  /** The app has set something on the connection that ioredis would not set on the next one. */
  hasState = false;
  private scout: IoredisClient | undefined;
  private staleSocket: Socket | undefined;

  constructor(
    private readonly client: IoredisClient,
    private readonly session: RedisSession,
  ) {}

  /** A subscriber would miss messages, and a client that does not reconnect would be closed for good. */
  get canMove(): boolean {
    const { client } = this;
    const isBusy = this.scout !== undefined || this.staleSocket !== undefined || !client.stream?.writable;
    return !isBusy && !this.hasState && !client.condition?.subscriber && !!client.options.retryStrategy;
  }

  /** Asks on a second connection first. While the address leads to a replica, reconnecting would only stall reads. */
  async move(): Promise<void> {
    const { client } = this;
    const socket = client.stream;
    const stop = (): void => this.stop();
    client.once('end', stop);
    try {
      if (typeof client.options.retryStrategy?.(1) !== 'number') return;
      if (await this.leadsToPrimary()) this.staleSocket = socket;
    } catch {
      // The next refused write asks again.
    } finally {
      client.off('end', stop);
      stop();
    }
    this.reconnectIfIdle();
  }

  /** ioredis would send an unanswered command twice, and the rest of a transaction outside it. */
  reconnectIfIdle(): void {
    const { client, staleSocket } = this;
    if (!staleSocket) return;
    const isOpen = client.stream === staleSocket && client.status === 'ready';
    if (isOpen && (client.commandQueue.length > 0 || this.session.isInTransaction)) return;
    this.staleSocket = undefined;
    if (isOpen && this.canMove) client.disconnect(true);
  }

  stop(): void {
    this.scout?.disconnect();
    this.scout?.stream?.destroy();
    this.scout = undefined;
  }

  private async leadsToPrimary(): Promise<boolean> {
    const scout = (this.scout = this.client.duplicate({
      lazyConnect: true,
      enableOfflineQueue: true,
      enableReadyCheck: false,
      commandTimeout: this.client.options.connectTimeout || CONNECT_TIMEOUT_MS,
      retryStrategy: null,
      sentinelRetryStrategy: null,
      reconnectOnError: null,
    }));
    scout.on('error', () => undefined).once('connect', () => scout.stream?.unref());
    return scout.info('replication').then(
      (info) => !info.includes('role:slave'),
      // A user who may not ask has only one way to find out.
      (error: unknown) => /^(NOPERM|ERR unknown command)/.test(readText(error, 'message') ?? ''),
    );
  }
}
