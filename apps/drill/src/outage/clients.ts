// The app's clients, each used as its own manual shows.
import { Redis } from 'ioredis';
import mysql from 'mysql2/promise';
import pg from 'pg';

export interface Client {
  read(): Promise<unknown>;
  write(id: string): Promise<unknown>;
  /** A write of several commands, where the dependency has transactions. */
  transaction(id: string): Promise<unknown>;
  close(): unknown;
}

/** `timeout` goes to each time limit that the driver has. Without it, the limits are the defaults. */
type Connect = (port: number, timeout: number | undefined) => Client;

type Query = (sql: string, values?: string[]) => Promise<unknown>;

const host = '127.0.0.1';
const READ = 'select name from products where id = 1';
const ignore = (): undefined => undefined;

/** After a failure the connection is destroyed, since a statement that timed out may still be running on it. */
async function inTransaction(
  query: Query,
  insert: () => Promise<unknown>,
  { release, destroy }: { release: () => void; destroy: () => void },
): Promise<void> {
  try {
    await query('begin');
    await query(READ);
    await insert();
    await query('commit');
  } catch (error) {
    await query('rollback').then(release, destroy);
    throw error;
  }
  release();
}

const postgres: Connect = (port, timeout) => {
  const login = { host, port, user: 'test', database: 'postgres' };
  const pool = new pg.Pool({ ...login, connectionTimeoutMillis: timeout, query_timeout: timeout });
  // Without both listeners, a restart would end the app that has no protection.
  pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  const insert = 'insert into orders values ($1)';
  return {
    read: () => pool.query(READ),
    write: (id) => pool.query(insert, [id]),
    async transaction(id) {
      const client = await pool.connect();
      const query: Query = (sql, values) => client.query(sql, values);
      await inTransaction(query, () => query(insert, [id]), {
        release: () => client.release(),
        destroy: () => client.release(true),
      });
    },
    close: () => pool.end().catch(ignore),
  };
};

const mariadb: Connect = (port, timeout) => {
  const login = { host, port, user: 'app', database: 'test' };
  const pool = mysql.createPool({ ...login, ...(timeout && { connectTimeout: timeout }) });
  const insert = 'insert into orders values (?)';
  return {
    read: () => pool.query({ sql: READ, timeout }),
    write: (id) => pool.query({ sql: insert, timeout }, [id]),
    async transaction(id) {
      const connection = await pool.getConnection();
      const query: Query = (sql, values) => connection.query({ sql, timeout }, values);
      await inTransaction(query, () => query(insert, [id]), {
        release: () => connection.release(),
        destroy: () => connection.destroy(),
      });
    },
    close: () => pool.end().catch(ignore),
  };
};

const redis: Connect = (port, timeout) => {
  const limits = timeout && { connectTimeout: timeout, commandTimeout: timeout };
  // The backoff of ioredis 6 without its jitter, which alone would set the variants 2 points apart.
  const retryStrategy = (attempt: number): number => Math.min(50 * 2 ** (attempt - 1), 5_000);
  const client = new Redis({ host, port, retryStrategy, ...limits }).on('error', ignore);
  return {
    read: () => client.get('product'),
    write: (id) => client.incr(`order:${id}`),
    transaction: (id) => client.multi().get('product').incr(`order:${id}`).exec(),
    close: () => client.disconnect(),
  };
};

const http: Connect = (port, timeout) => {
  const send = async (method: string, path: string): Promise<string> => {
    const signal = timeout ? AbortSignal.timeout(timeout) : undefined;
    return (await fetch(`http://${host}:${port}/${path}`, { method, signal })).text();
  };
  const write = (id: string): Promise<string> => send('POST', id);
  return { read: () => send('GET', 'product'), write, transaction: write, close: ignore };
};

export const CLIENTS = { postgres, mariadb, redis, http };

export type DependencyName = keyof typeof CLIENTS;
