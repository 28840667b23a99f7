// What we use of mysql2's objects.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';

export type Callback = (error: unknown, ...results: unknown[]) => void;

export interface ConnectionConfig {
  readonly host?: string;
  readonly port?: number;
  readonly socketPath?: string;
  /** The app's own transport, such as a tunnel. */
  readonly stream?: unknown;
  readonly isServer?: boolean;
}

export interface Connection extends EventEmitter {
  readonly config: ConnectionConfig;
  readonly stream: Socket;
  /** Only a connection of mysql2's own pool has it. */
  release?(): void;
  query(...args: unknown[]): unknown;
  execute(...args: unknown[]): unknown;
  end(callback: () => void): void;
  destroy(): void;
}

/** A command answers through `onResult` if it has one, and else through events. */
export interface Command extends EventEmitter {
  onResult?: Callback | undefined;
  /** The text of a Query or an Execute, of a Prepare, and of an Execute of the app's own prepared statement. */
  readonly sql?: unknown;
  readonly query?: unknown;
  readonly statement?: { readonly query?: unknown };
}

interface Queue<Item> {
  readonly length: number;
  get(index: number): Item | undefined;
  removeOne(index: number): unknown;
}

export interface Pool {
  readonly _closed: boolean;
  readonly config: {
    readonly connectionConfig: ConnectionConfig;
    readonly connectionLimit: number;
    readonly queueLimit: number;
  };
  readonly _allConnections: Queue<Connection>;
  readonly _freeConnections: Queue<Connection>;
  /** The callbacks that wait for a slot. */
  readonly _connectionQueue: Queue<Callback>;
  getConnection(callback: (error: unknown, connection?: Connection) => void): void;
}
