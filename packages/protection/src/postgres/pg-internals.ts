// The parts of pg 8 and pg-pool 3 that the adapter uses.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';

export type Callback = (error: unknown, ...results: unknown[]) => void;
export type Release = (error?: unknown) => void;

/** The protocol layer of a client. */
export interface Wire extends EventEmitter {
  stream: Socket;
  /** Set by the client's `end()` and by its connect timeout. */
  readonly _ending?: boolean;
  connect(portOrPath: number | string, host?: string): void;
}

export interface Client extends EventEmitter {
  readonly host: string;
  readonly port: number;
  /** The native client has none. */
  readonly connection?: Wire;
  readonly _connecting?: boolean;
  readonly _connected?: boolean;
  readonly _ending?: boolean;
  release?: Release;
  query(config: unknown, values: unknown, callback: Callback): void;
}

export interface QueryConfig {
  readonly text?: unknown;
  readonly cursor?: { readonly text?: unknown };
  readonly callback?: unknown;
  readonly submit?: unknown;
}

/** A caller in a pool's line. Once `timedOut` is set, the pool keeps the connection that it opened for it. */
export interface PendingItem {
  timedOut?: boolean;
  callback(error: unknown, client: undefined, release: Release): void;
}

export interface Pool extends EventEmitter {
  readonly Promise: PromiseConstructor;
  readonly ending: boolean;
  readonly _clients: readonly Client[];
  readonly _idle: readonly { readonly client: Client }[];
  readonly _pendingQueue: PendingItem[];
  connect(callback: (error: unknown, client?: Client) => void): void;
}

/** A query object, such as a cursor, which is fed by the client and has no one result. */
export const isSubmittable = (config: unknown): boolean =>
  typeof (config as QueryConfig | undefined)?.submit === 'function';

export function textOf(config: unknown): unknown {
  const options = config as QueryConfig | undefined;
  return typeof config === 'string' ? config : (options?.text ?? options?.cursor?.text);
}
