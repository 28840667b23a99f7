// A pooler's refusal and a stale prepared statement pass, so a write that meets one is retried and is made once.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { neon, neonConfig } from '@neondatabase/serverless';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { afterTest, failureOf, quiet, startServer, until } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPgbouncer, startPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { pgPool, SQL_CLIENTS } from '../../../../libs/test-kit/src/sql-clients.js';
import { classify, createPolicy } from 'nestjs-breakwater/core';

const INSERT = "insert into marks values ('a')";
const NOT_SENT = { decision: 'RETRYABLE', delivery: 'not-sent' };

/** Stands for a host's proxy, and ends each login with `refusal` while that is set. */
async function startProxy(serverPort) {
  const proxy = { port: 0, refusal: undefined };
  const server = createServer((socket) => {
    afterTest(() => socket.destroy());
    socket.on('error', () => undefined);
    if (!proxy.refusal)
      return socket.pipe(connect(serverPort, '127.0.0.1').on('error', () => undefined)).pipe(socket);
    const [state, message] = proxy.refusal;
    const packet = Buffer.from(`E....SFATAL\0VFATAL\0C${state}\0M${message}\0\0`);
    packet.writeInt32BE(packet.length - 1, 1);
    socket.once('data', () => socket.end(packet));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return Object.assign(proxy, { port: server.address().port });
}

/** Runs the work under a bare retry, and gives the verdict on each failure that was retried. */
async function retriedIn(work, onRetry = () => undefined) {
  const policy = createPolicy({ retry: {}, logger: quiet });
  const verdicts = [];
  policy.onEvent((event) => event.type === 'retry' && (verdicts.push(classify(event.error)), onRetry()));
  await policy.execute(work);
  return verdicts;
}

function poolOn(port, size = 1) {
  const pool = pgPool(port, size);
  afterTest(() => pool.end());
  return pool;
}

describeWithDatabase('postgres', (database) => {
  async function clientOn(name, port) {
    const client = await SQL_CLIENTS.postgres[name](port, 2);
    afterTest(() => client.close());
    return client;
  }

  describe.each(['pg', 'Knex', 'Sequelize', 'postgres.js', 'Drizzle', 'Prisma'])('%s', (name) => {
    it.each([
      ['XX000', 'Max client connections reached'],
      [
        'XX000',
        '(EMAXCONNSESSION) max clients reached in session mode - max clients are limited to pool_size: 15',
      ],
      ['08P01', 'server login has been failing, try again later (server_login_retry)'],
    ])('inserts once after the refusal %s %s', async (...refusal) => {
      const proxy = Object.assign(await startProxy(database.port), { refusal });
      const client = await clientOn(name, proxy.port);
      const insert = () => client.query(INSERT);
      expect(await retriedIn(insert, () => (proxy.refusal = undefined))).toMatchObject([NOT_SENT]);
      expect(await database.marks()).toEqual(['a']);
    });
  });

  it.each([
    ['XX000', 'Unable to check out process from the pool due to timeout', NOT_SENT],
    [
      'XX000',
      '(ECHECKOUTTIMEOUT) unable to check out connection from the pool after 5000ms in Transaction mode',
      NOT_SENT,
    ],
    ['XX000', "Couldn't connect to compute node", NOT_SENT],
    ['XX000', 'Control plane request failed', NOT_SENT],
    ['58000', 'could not get connection from the pool - AllServersDown', NOT_SENT],
    ['08000', 'Timed-out waiting to acquire database connection.', NOT_SENT],
    ['XX000', 'DbHandler exited', { decision: 'RETRYABLE', delivery: 'unknown' }],
    ['XX000', 'Tenant or user not found', { decision: 'NON_RETRYABLE' }],
    ['XX000', 'Your account or project has exceeded the compute time quota.', { decision: 'NON_RETRYABLE' }],
  ])('%s %s is %j', async (state, message, verdict) => {
    const { port } = Object.assign(await startProxy(database.port), { refusal: [state, message] });
    expect(classify(await failureOf(poolOn(port).query(INSERT)))).toMatchObject(verdict);
  });

  it("does not take the server's own error for a pooler's", async () => {
    const raise = "do $$ begin raise 'Max client connections reached' using errcode = 'XX000'; end $$";
    expect(classify(await failureOf(database.rows(raise))).decision).toBe('NON_RETRYABLE');
  });

  it('runs a prepared statement again after a column is added, and it writes once', async () => {
    const pool = poolOn(database.port);
    const insert = () => pool.query({ name: 'mark', text: `${INSERT} returning *` });
    await insert();
    await database.rows('alter table marks add column note text');
    expect(await retriedIn(insert)).toMatchObject([{ delivery: 'rejected', countsAgainstBreaker: false }]);
    expect(await database.marks()).toEqual(['a', 'a']);
  });

  it('leaves any other unsupported feature a bug', async () => {
    const error = await failureOf(database.rows('select count(*) from marks for update'));
    expect([error.code, classify(error).kind]).toEqual(['0A000', 'programming']);
  });

  describeWithPgbouncer('behind PgBouncer', () => {
    it.each(['pg', 'postgres.js', 'Prisma'])(
      '%s is turned away for now when no place is free',
      async (name) => {
        const port = await startPgbouncer(database.port, { max_client_conn: 1 });
        // The probe that waited for PgBouncer may still hold the place.
        const holder = poolOn(port);
        await until(() => holder.query('select 1').catch(() => false));
        const client = await clientOn(name, port);
        expect(classify(await failureOf(client.query(INSERT)))).toMatchObject({
          decision: 'RETRYABLE',
          delivery: 'rejected',
        });
      },
    );

    it.each(['pg', 'Prisma'])('%s inserts once after its wait for a server has timed out', async (name) => {
      const port = await startPgbouncer(database.port, { default_pool_size: 1, query_wait_timeout: 1 });
      const holder = poolOn(port);
      await until(() => holder.query('begin').catch(() => false));
      const client = await clientOn(name, port);
      const insert = () => client.query(INSERT);
      expect((await retriedIn(insert, () => void holder.query('commit')))[0]).toMatchObject(NOT_SENT);
      expect(await database.marks()).toEqual(['a']);
    });

    it('a statement that another client prepared on the same server connection did nothing', async () => {
      const port = await startPgbouncer(database.port, { default_pool_size: 1 });
      await poolOn(port).query('prepare mark as select 1');
      const error = await failureOf(poolOn(port).query('prepare mark as select 1'));
      expect(classify(error)).toMatchObject({
        decision: 'RETRYABLE',
        delivery: 'rejected',
        countsAgainstBreaker: false,
      });
    });
  });
});

it.each([
  [{ status: 500, body: { message: 'Control plane request failed' } }, NOT_SENT],
  [
    { status: 503, body: {} },
    { decision: 'RETRYABLE', delivery: 'unknown' },
  ],
  ['reset', { decision: 'RETRYABLE', delivery: 'unknown' }],
  [
    { status: 400, body: { message: 'syntax error', code: '42601', severity: 'ERROR' } },
    { kind: 'programming' },
  ],
])("through Neon's HTTP driver, %j is %j", async (behaviour, verdict) => {
  neonConfig.fetchEndpoint = (await startServer()).next(behaviour).url;
  const sql = neon('postgres://test:test@127.0.0.1/test');
  expect(classify(await failureOf(sql.query(INSERT)))).toMatchObject(verdict);
});
