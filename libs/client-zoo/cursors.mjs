import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import postgres from 'postgres';
import { loginTo, pgPool } from '../test-kit/src/sql-clients.js';

const ROWS = 'select generate_series(1, 3) as id';
const POOL_SIZE = 7;

const onPostgresJs = (read) => (port, atEnd) => {
  const sql = postgres({ ...loginTo('postgres', port), max: POOL_SIZE });
  atEnd(() => sql.end());
  return (onRow) => read(sql.unsafe(ROWS), onRow);
};

const onPg = (read) => (port, atEnd) => {
  const pool = pgPool(port, POOL_SIZE);
  atEnd(() => pool.end());
  return async (onRow) => {
    const client = await pool.connect();
    await read(client, onRow).finally(() => client.release());
  };
};

/** Each takes `(port, atEnd)`, and gives a function that awaits `onRow(id)` for the rows 1 to 3. */
export const CURSORS = {
  "postgres.js's cursor callback": onPostgresJs((query, onRow) => query.cursor(([{ id }]) => onRow(id))),
  "postgres.js's cursor iterator": onPostgresJs(async (query, onRow) => {
    for await (const [{ id }] of query.cursor()) await onRow(id);
  }),
  'pg-cursor': onPg(async (client, onRow) => {
    const cursor = client.query(new Cursor(ROWS));
    try {
      for (let rows; (rows = await cursor.read(1)).length > 0;) await onRow(rows[0].id);
    } finally {
      await cursor.close();
    }
  }),
  'pg-query-stream': onPg(async (client, onRow) => {
    for await (const { id } of client.query(new QueryStream(ROWS, [], { batchSize: 1 }))) await onRow(id);
  }),
};
