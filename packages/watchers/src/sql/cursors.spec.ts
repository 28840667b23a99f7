// A cursor explains a wait only while the method waits for its rows.
import { once } from 'node:events';
import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { MongoClient } from 'mongodb';
import mysql from 'mysql2';
import pg from 'pg';
import Cursor from 'pg-cursor';
import QueryStream from 'pg-query-stream';
import postgres from 'postgres';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import {
  afterTest,
  failureOf,
  refused,
  startServer,
  unseenWait,
} from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMongodb, startMongodb } from '../../../../libs/test-kit/src/mongodb.js';
import { knexPool, loginTo } from '../../../../libs/test-kit/src/sql-clients.js';
import { createPolicy } from '../../../module/src/index.js';

const THREE_ROWS = 'select 1 as id union all select 2 union all select 3';

async function iterate(rows, onRow) {
  for await (const row of rows) await onRow(row);
}

const pipe = (rows, onRow) =>
  pipeline(
    rows,
    new Writable({
      objectMode: true,
      highWaterMark: 1,
      write: (row, _, done) => void onRow(row).then(() => done(), done),
    }),
  );

/** For a listener, whose work the driver does not wait for. */
async function collecting(read, onRow) {
  const work = [];
  await read((row) => void work.push(onRow(row)));
  for (const each of work) await each;
}

/** `connect` opens a connection before any attempt, and gives the ways to read three rows on it. */
function testCursors(connect, awaiting, listening = []) {
  async function runsOf(way, onRow) {
    const warnings = [];
    const policy = createPolicy({
      logger: { warn: (text) => warnings.push(text) },
      retry: { delay: 1, maxAttempts: 2 },
    });
    const read = (await connect())[way];
    let runs = 0;
    const error = await failureOf(
      policy.execute(async () => {
        runs += 1;
        await read(async () => onRow());
        throw refused();
      }),
    );
    expect(error.code).toBe('ECONNREFUSED');
    return { runs, warning: warnings.join() };
  }

  describe.each([...awaiting, ...listening])('%s', (way) => {
    it('sends the POST for each row once', async () => {
      const server = await startServer();
      const { warning } = await runsOf(way, () => fetch(server.url, { method: 'POST' }));
      expect([server.calls, warning]).toEqual([3, expect.stringContaining('a POST')]);
    });

    it('is retried if its rows lead to nothing, or to a GET', async () => {
      const server = await startServer();
      expect(await runsOf(way, () => undefined)).toEqual({ runs: 2, warning: '' });
      expect(await runsOf(way, () => fetch(server.url))).toEqual({ runs: 2, warning: '' });
    });
  });

  it.each(awaiting)('%s does not explain a wait after its first row', async (way) => {
    let rows = 0;
    expect(await runsOf(way, () => rows++ === 0 && unseenWait())).toEqual({
      runs: 1,
      warning: expect.stringContaining('a wait that we cannot see'),
    });
  });
}

describeWithDatabase('postgres', (database) => {
  testCursors(
    async () => {
      const sql = postgres({ ...loginTo('postgres', database.port), max: 1 });
      afterTest(() => sql.end({ timeout: 0 }));
      await sql`select 1`;
      return {
        "postgres.js's cursor callback": (onRow) => sql.unsafe(THREE_ROWS).cursor(onRow),
        "postgres.js's cursor iterator": (onRow) => iterate(sql.unsafe(THREE_ROWS).cursor(), onRow),
        "postgres.js's cursor in a transaction": (onRow) =>
          sql.begin((inner) => inner.unsafe(THREE_ROWS).cursor(onRow)),
        "postgres.js's forEach": (onRow) =>
          collecting((listener) => sql.unsafe(THREE_ROWS).forEach(listener), onRow),
      };
    },
    [
      "postgres.js's cursor callback",
      "postgres.js's cursor iterator",
      "postgres.js's cursor in a transaction",
    ],
    ["postgres.js's forEach"],
  );

  testCursors(
    async () => {
      const [client, knex] = [
        new pg.Client(loginTo('postgres', database.port)),
        knexPool('postgres', database.port, 1),
      ];
      afterTest(() => Promise.all([client.end(), knex.destroy()]));
      await client.connect();
      return {
        async 'pg-cursor'(onRow) {
          const cursor = client.query(new Cursor(THREE_ROWS));
          while ((await cursor.read(1)).length > 0) await onRow();
          await cursor.close();
        },
        "pg-cursor's callback": (onRow) =>
          new Promise((resolve) => {
            const cursor = client.query(new Cursor(THREE_ROWS));
            const next = () =>
              cursor.read(1, (_, rows) => (rows.length > 0 ? onRow().then(next) : resolve()));
            next();
          }),
        'pg-query-stream': (onRow) =>
          iterate(client.query(new QueryStream(THREE_ROWS, [], { batchSize: 1 })), onRow),
        'pg-query-stream in a pipeline': (onRow) =>
          pipe(client.query(new QueryStream(THREE_ROWS, [], { batchSize: 1 })), onRow),
        "Knex's stream": (onRow) => iterate(knex.raw(THREE_ROWS).stream(), onRow),
        "pg's row events": (onRow) =>
          collecting(
            (listener) => once(client.query(new pg.Query(THREE_ROWS)).on('row', listener), 'end'),
            onRow,
          ),
      };
    },
    [
      'pg-cursor',
      "pg-cursor's callback",
      'pg-query-stream',
      'pg-query-stream in a pipeline',
      "Knex's stream",
    ],
    ["pg's row events"],
  );
});

describeWithDatabase('mariadb', (database) => {
  testCursors(
    async () => {
      const login = loginTo('mariadb', database.port);
      const [connection, pool] = [mysql.createConnection(login), mysql.createPool(login)];
      afterTest(() => Promise.all([connection.promise().end(), pool.promise().end()]));
      await once(connection, 'connect');
      const results = (listener) => once(connection.query(THREE_ROWS).on('result', listener), 'end');
      return {
        "mysql2's stream": (onRow) =>
          iterate(connection.query(THREE_ROWS).stream({ highWaterMark: 1 }), onRow),
        "a pool's stream": (onRow) => iterate(pool.query(THREE_ROWS).stream(), onRow),
        'a connection that is paused for each row': (onRow) =>
          results(() => (connection.pause(), onRow().then(() => connection.resume()))),
        "mysql2's row events": (onRow) => collecting(results, onRow),
      };
    },
    ["mysql2's stream", "a pool's stream", 'a connection that is paused for each row'],
    ["mysql2's row events"],
  );
});

describeWithMongodb('on MongoDB', () => {
  let server, client;
  beforeAll(async () => {
    server = await startMongodb();
    client = new MongoClient(server.url);
    await client.db().collection('rows').insertMany([{}, {}, {}]);
  });
  afterAll(() => client.close().then(() => server.stop()));

  const find = () => client.db().collection('rows').find().batchSize(1);
  testCursors(
    () => ({
      'a cursor': (onRow) => iterate(find(), onRow),
      "a cursor's stream": (onRow) => iterate(find().stream(), onRow),
      "a cursor's forEach": (onRow) => collecting((listener) => find().forEach(listener), onRow),
    }),
    ['a cursor', "a cursor's stream"],
    ["a cursor's forEach"],
  );
});
