import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { Target } from '../adapter/client-adapter.js';
import { type RedisEndpoint, redisTarget } from './redis-target.js';

/** What we use of an ioredis client, in versions 5 and 6. */
export interface IoredisClient extends EventEmitter {
  readonly status: string;
  readonly isCluster?: boolean;
  readonly stream?: Socket;
  /** The commands that wait for their replies. */
  readonly commandQueue: { readonly length: number };
  readonly condition?: { readonly subscriber?: unknown };
  readonly options: RedisEndpoint & {
    readonly tls?: ConnectionOptions;
    readonly sentinels?: unknown;
    readonly enableTLSForSentinelMode?: boolean;
    readonly Connector?: unknown;
    readonly connectTimeout?: number;
    readonly enableAutoPipelining?: boolean;
    readonly retryStrategy?: ((attempt: number) => unknown) | null;
  };
  duplicate(options: object): IoredisClient;
  info(section: string): Promise<string>;
  disconnect(reconnect?: boolean): void;
}

/** `undefined` where only the client's connector knows the way to the server. */
export function targetOf({ options, stream }: IoredisClient): Target | undefined {
  if (options.Connector) return undefined;
  if (!options.sentinels) return redisTarget(options, options.tls);
  if (!stream?.remotePort) return undefined;
  const primary = { host: stream.remoteAddress, port: stream.remotePort };
  return redisTarget(primary, options.enableTLSForSentinelMode ? options.tls : undefined);
}
