import type { Redis, RedisOptions } from 'ioredis';
import { now, read } from '../../../platform/src/internal.js';

/** Redis 6 puts a script's error inside its own. `UNBLOCKED` ends a blocking read as the node steps down. */
const FROM_A_REPLICA = /^(READONLY|MASTERDOWN) | -READONLY |^UNBLOCKED .*instance state changed/;
/** What `reconnectOnError` returns to have ioredis reconnect, and fail the refused command or send it again. */
const RECONNECT_AND = { fail: 1, resend: 2 } as const;
/** The name may lead to the old primary for a while yet. */
const RECONNECT_EVERY_MS = 1_000;
const RECONNECT_STEP_MS = 50;
const MAX_RECONNECT_DELAY_MS = 2_000;

export interface ReplicaHandling {
  /** What becomes of a command that a replica has refused. */
  readonly refusedCommand: keyof typeof RECONNECT_AND;
  readonly onError: (error: unknown) => void;
}

/** The part of ioredis that decides, from `INFO`, whether a new connection may be used. */
interface Connector {
  check(info: unknown): boolean;
}

/** Whether Redis refused a command because the node is a replica. Such a command has changed nothing. */
export function isReadOnlyError(error: unknown): boolean {
  const message = read(error, 'message');
  return typeof message === 'string' && FROM_A_REPLICA.test(message);
}

/** Makes a client of ours reconnect until it has reached a primary. `given` are the app's own settings. */
export function keepOnPrimary(
  client: Redis,
  given: Pick<RedisOptions, 'reconnectOnError' | 'retryStrategy'>,
  { refusedCommand, onError }: ReplicaHandling,
): void {
  const { options } = client;
  let isLeavingReplica = false;
  let leftReplicaAt = -Infinity;

  options.reconnectOnError = (error) => {
    if (!isReadOnlyError(error)) return given.reconnectOnError?.(error) ?? false;
    isLeavingReplica = true;
    options.enableReadyCheck = true;
    onError(error);
    return RECONNECT_AND[refusedCommand];
  };

  // A replica would answer a read ahead of the refused write before it, and so report a waiting job as unknown.
  const connector = read(client, 'connector') as Connector;
  const check = connector.check.bind(connector);
  connector.check = (info) => {
    isLeavingReplica = read(info, 'role') === 'slave' && read(info, 'slave_read_only') === '1';
    if (isLeavingReplica) onError(new Error('READONLY The address leads to a replica, not to the primary'));
    return !isLeavingReplica && check(info);
  };

  // The app's strategy may give up, but then a connection that we dropped would never be replaced.
  options.retryStrategy = (attempt) => {
    const wanted = given.retryStrategy?.(attempt);
    const delay =
      typeof wanted === 'number' ? wanted : Math.min(attempt * RECONNECT_STEP_MS, MAX_RECONNECT_DELAY_MS);
    if (!isLeavingReplica) return delay;
    const isAgain = now() - leftReplicaAt < 2 * RECONNECT_EVERY_MS;
    isLeavingReplica = false;
    leftReplicaAt = now();
    return isAgain ? RECONNECT_EVERY_MS : RECONNECT_STEP_MS;
  };
}
