import type { Socket } from 'node:net';
import type { Client, QueryResult } from 'pg';
import { ConfigurationError } from '../../../errors/src/index.js';
import { now } from '../../../platform/src/internal.js';
import { readOnlyError } from './postgres-errors.js';

const MAX_SILENCE_MS = 30_000;
/** Silence is counted in ticks: a stall of our own event loop is one tick, and so is not blamed on the server. */
const SILENT_TICKS = 5;
const CHECK_SETTINGS_EVERY_MS = 30_000;

const SETTINGS = `select current_setting('transaction_read_only') = 'on' as "isReadOnly",
  current_setting('server_encoding') as encoding,
  current_setting('synchronous_commit') <> 'off'
    and current_setting('default_transaction_isolation') = 'read committed' as "hasSafeDefaults"`;

/** Nothing is set for the session, since behind a pooler the app's own statements would inherit it. */
export const BEGIN = `begin isolation level read committed;
  set local idle_in_transaction_session_timeout = '10s';
  select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'`;

interface Settings {
  readonly isReadOnly: boolean;
  readonly encoding: string;
  readonly hasSafeDefaults: boolean;
}

/** One connection of our pool. It is cut when an answer is due and nothing has arrived for 30 s. */
export class OwnConnection {
  /** Whether a lone statement runs under READ COMMITTED, and is on disk when it is answered. */
  hasSafeDefaults = false;
  private checkedAt = -Infinity;
  private readonly socket: Socket;
  private silence = { ticks: 0, bytesRead: 0 };

  constructor(private readonly client: Client) {
    this.socket = client.connection.stream as Socket;
    this.socket.on('timeout', () => this.onSilentTick());
    // A frozen server never closes its side, which would leave the socket open for ever.
    this.socket.once('finish', () => this.socket.destroy());
    // The running statement is rejected with the same error.
    client.on('error', () => undefined);
  }

  /** Reads the server's settings if the connection is new or they may have been reloaded. */
  async checkSettings(server: string): Promise<void> {
    if (now() - this.checkedAt < CHECK_SETTINGS_EVERY_MS) return;
    const [{ isReadOnly, encoding, hasSafeDefaults }] = (await this.send<Settings>(SETTINGS)) as [Settings];
    if (isReadOnly) throw readOnlyError(server);
    if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII')
      throw new ConfigurationError(
        `${server} has the encoding ${encoding}, which cannot hold every text; use a database in UTF8.`,
      );
    this.hasSafeDefaults = hasSafeDefaults;
    this.checkedAt = now();
  }

  /** The rows of the statement. Without values there may be several statements, and the rows are the last one's. */
  async send<Row>(sql: string, values?: readonly unknown[]): Promise<Row[]> {
    this.silence = { ticks: 0, bytesRead: this.socket.bytesRead };
    this.socket.setTimeout(MAX_SILENCE_MS / SILENT_TICKS);
    try {
      const result: QueryResult | QueryResult[] = await this.client.query(sql, values as unknown[]);
      return (Array.isArray(result) ? (result.at(-1) as QueryResult) : result).rows as Row[];
    } finally {
      this.socket.setTimeout(0);
    }
  }

  /** Lets the process exit while an answer is still due. */
  unref(): void {
    this.socket.unref();
  }

  private onSilentTick(): void {
    const { bytesRead } = this.socket;
    this.silence = { ticks: bytesRead === this.silence.bytesRead ? this.silence.ticks + 1 : 1, bytesRead };
    if (this.silence.ticks < SILENT_TICKS) this.socket.setTimeout(MAX_SILENCE_MS / SILENT_TICKS);
    else this.socket.destroy(new Error(`it was silent for ${MAX_SILENCE_MS / 1_000} s, and is replaced`));
  }
}
