// Runs one suite on each job store that processes can share.
import { afterAll, beforeEach } from '@jest/globals';
import type { Postgres } from '../../servers/src/postgres-server.js';
import { describeWithPostgres, startPostgres } from './postgres.js';
import { connect, describeWithRedis, startRedis } from './redis.js';

/** A server with an empty queue, and a view of what is stored there under the prefix `test`. */
export interface QueueServer {
  readonly url: string;
  readonly port: number;
  /** The server answers nothing, and keeps what it is sent, until it thaws. */
  freeze(): void;
  thaw(): void;
  countJobs(): Promise<number>;
  linesOf(ticket: string): Promise<string[]>;
}

async function onRedis(): Promise<QueueServer> {
  const server = await startRedis();
  const admin = connect(server, { lazyConnect: true });
  const keyOf = (ticket: string): string =>
    `{test}:breakwater:t-${Buffer.from(ticket).toString('base64url')}`;
  return {
    url: server.url,
    port: server.port,
    freeze: () => server.freeze(),
    thaw: () => server.thaw(),
    countJobs: async () => (await admin.keys('*:t-*')).filter((key) => !key.endsWith(':logs')).length,
    linesOf: (ticket) => admin.lrange(`${keyOf(ticket)}:logs`, 0, -1),
  };
}

/** One for the whole spec file, since it takes a second to start. */
let postgres: Postgres | undefined;
afterAll(() => postgres?.stop());

async function onPostgres(): Promise<QueueServer> {
  const server = (postgres ??= await startPostgres('fsync=on'));
  const { pool, port } = server;
  await pool.query('drop schema if exists breakwater cascade');
  const column = async (sql: string, ...values: string[]): Promise<string[]> =>
    (await pool.query<[string]>({ text: sql, values, rowMode: 'array' })).rows.flat();
  const lines = 'breakwater.job_lines join breakwater.jobs on id = job_id';
  return {
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    port,
    freeze: () => server.freeze(),
    thaw: () => server.thaw(),
    countJobs: async () => (await column('select id from breakwater.jobs')).length,
    linesOf: (ticket) => column(`select line from ${lines} where ticket = $1 order by number`, ticket),
  };
}

let start = onRedis;

/** A server of the kind that the enclosing `describeOnEachQueue` is testing. */
export const startQueue = (): Promise<QueueServer> => start();

export function describeOnEachQueue(title: string, tests: () => void): void {
  for (const [name, describe, starter] of [
    ['Redis', describeWithRedis, onRedis],
    ['PostgreSQL', describeWithPostgres, onPostgres],
  ] as const) {
    describe(`on ${name}, ${title}`, () => {
      beforeEach(() => void (start = starter));
      tests();
    });
  }
}
