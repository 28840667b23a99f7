import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { pipeline } from 'node:stream';
import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { classify, Timeout } from 'nestjs-breakwater';
import type { ClientConfig } from 'pg';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, sleep, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { describeWith } from '../../../../libs/test-kit/src/programs.js';
import {
  insert,
  LONG_HOLD,
  PG_VERSIONS,
  startProtected,
  TestPostgres,
} from '../../../../libs/test-kit/src/protected-postgres.js';

const ignore = (): undefined => undefined;
const REFUSED = { code: 'ECONNREFUSED' };

@Injectable()
class Limited {
  @Timeout('200ms')
  async run(work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

describeWithPostgres('a PostgreSQL server that refuses connections', () => {
  const database = new TestPostgres();

  it.each(PG_VERSIONS)('is waited for by %s, in the async context of each caller', async (_, driver) => {
    const { untilHeld } = await startProtected(LONG_HOLD);
    const pool = await database.warmPool({ max: 1 }, driver);
    await database.shutDownUnder(pool);
    const storage = new AsyncLocalStorage<string>();

    const calls = ['a', 'b'].map((name) =>
      storage.run(name, () => pool.query(insert(name)).then(() => storage.getStore())),
    );
    const withCallback = new Promise((resolve) =>
      pool.query('select $1::int as n', [7], (_error, { rows }) => resolve(rows)),
    );
    await untilHeld();
    await database.server.startAgain();

    expect(await Promise.all([...calls, withCallback])).toEqual(['a', 'b', [{ n: 7 }]]);
    expect(await database.marks()).toEqual(['a', 'b']);
    expect([pool.totalCount, pool.idleCount, pool.waitingCount]).toEqual([1, 1, 0]);
  });

  it('is waited for until 3 s after the outage began, and not at all after that', async () => {
    const { actions } = await startProtected();
    const pool = await database.warmPool();
    await database.shutDownUnder(pool);

    const began = performance.now();
    expect(await failureOf(pool.query(insert('never')))).toMatchObject(REFUSED);
    expect(performance.now() - began).toBeGreaterThan(2_500);
    await sleep(300);
    actions.length = 0;
    expect(await failureOf(pool.query(insert('never')))).toMatchObject(REFUSED);
    expect(actions).toEqual([]);
    await until(() => pool.totalCount === 0);
  });

  it('is waited for by a single client, which hears nothing of the failed tries', async () => {
    const { untilHeld } = await startProtected(LONG_HOLD);
    await database.shutDownUnder(await database.warmPool());
    const client = database.client();
    const heard: string[] = [];
    for (const event of ['connect', 'error', 'end'] as const)
      client.on(event as 'end', () => heard.push(event));

    const calls = Promise.all([client.connect(), client.query(insert('a'))]);
    await untilHeld();
    await database.server.startAgain();
    await calls;

    expect(heard).toEqual(['connect']);
    expect(await database.marks()).toEqual(['a']);
  });

  async function holdsWhileShuttingDown(options: ClientConfig): Promise<unknown[]> {
    const { untilHeld } = await startProtected(LONG_HOLD);
    const pool = await database.warmPool({ ...options, maxUses: 1 });
    // A smart shutdown waits for this client, and rejects each new login meanwhile.
    await database.client().connect();
    const [pidFile] = await database.rows("select pg_read_file('postmaster.pid') as text");
    process.kill(Number.parseInt(String(pidFile!.text)), 'SIGTERM');
    const unprotected = (): Promise<unknown> =>
      database.client({ stream: () => new Socket().on('close', ignore) }).connect();
    await until(() => unprotected().then(ignore, (error: { code: string }) => error.code === '57P03'));

    const write = pool.query(
      `insert into marks select ssl::text from pg_stat_ssl where pid = pg_backend_pid()`,
    );
    await untilHeld();
    await database.server.shutDown();
    await database.server.startAgain();
    await write;
    return database.marks();
  }

  it('is waited for while it says that it is shutting down', async () => {
    expect(await holdsWhileShuttingDown({})).toEqual(['false']);
  });

  describeWith('openssl', 'install OpenSSL')('over TLS', () => {
    it('is waited for too, and a bad login or certificate still fails', async () => {
      const tls = await database.enableTls();
      await database.server.shutDown();
      await database.server.startAgain();

      expect(await holdsWhileShuttingDown(tls)).toEqual(['true']);
      expect(await failureOf(database.client({ ...tls, user: 'nobody' }).connect())).toMatchObject({
        code: '28000',
      });
      expect(await failureOf(database.pool({ ssl: true }).connect())).toMatchObject({
        code: 'DEPTH_ZERO_SELF_SIGNED_CERT',
      });
    });
  });

  it('is waited for on a local socket, whose file is gone meanwhile', async () => {
    const { untilHeld } = await startProtected(LONG_HOLD);
    const host = mkdtempSync(`${tmpdir()}/pg-`);
    const relay = createServer((socket) =>
      pipeline(socket, connect(database.port, '127.0.0.1'), socket, ignore),
    );
    afterTest(() => (relay.close(), rmSync(host, { recursive: true })));
    const listen = (): Promise<unknown> =>
      once(relay.listen(`${host}/.s.PGSQL.${database.port}`), 'listening');
    await listen();
    const pool = await database.warmPool({ host, maxUses: 1 });
    await once(relay.close(), 'close');

    const write = pool.query(insert('a'));
    await untilHeld();
    await listen();

    await write;
    expect(await database.marks()).toEqual(['a']);
  });

  it('is waited for by 1,000 callers at most, and the others get the real error', async () => {
    await startProtected(LONG_HOLD);
    // Under another name, so that the test's own wait for the restart takes none of the 1,000 places.
    const pool = await database.warmPool({ host: 'localhost', max: 4 });
    await database.shutDownUnder(pool);

    const calls = Array.from({ length: 1_020 }, () => watch(pool.query(insert('a'))));
    const failed = (): unknown[] =>
      calls.filter(({ state }) => state === 'rejected').map(({ error }) => error);
    await until(() => failed().length >= 20);
    await database.server.startAgain();
    await until(() => calls.every(({ state }) => state !== 'pending'));

    expect(failed()).toMatchObject(Array.from({ length: 20 }, () => REFUSED));
    expect(await database.marks()).toHaveLength(1_000);
  });

  it('is waited for behind a proxy that accepts each connection and closes it', async () => {
    const { untilHeld } = await startProtected(LONG_HOLD);
    const proxy = await database.proxy();
    const pool = await database.warmPool({ port: proxy.port });
    await database.shutDownUnder(pool);

    const write = pool.query(insert('a'));
    await untilHeld();
    await database.server.startAgain();

    await write;
    expect(await database.marks()).toEqual(['a']);
  });

  it("is not waited for beyond a connect timeout, an enclosing timeout or the client's end", async () => {
    const { app } = await startProtected(LONG_HOLD, { providers: [Limited] });
    const [timed, plain] = [database.pool({ connectionTimeoutMillis: 200 }), await database.warmPool()];
    await database.shutDownUnder(plain);
    const ended = database.client();

    const [inPool, alone, enclosed, afterEnd] = await Promise.all([
      failureOf(timed.query(insert('never'))),
      failureOf(database.client({ connectionTimeoutMillis: 200 }).connect()),
      failureOf(app.get(Limited).run(() => plain.query(insert('never')))),
      failureOf(Promise.all([ended.connect(), ended.query('select 1'), sleep(100).then(() => ended.end())])),
    ]);

    for (const error of [inPool, alone]) expect(classify(error).delivery).toBe('not-sent');
    // The hold ends halfway to the timeout, which comes first only on a machine that stalls.
    expect(['ECONNREFUSED', 'TIMEOUT']).toContain(enclosed.code);
    expect(afterEnd).toMatchObject(REFUSED);
    await until(() => timed.totalCount + plain.totalCount === 0);
    await database.server.startAgain();
    expect(await database.marks()).toEqual([]);
  });

  it('is not waited for if it never answered, rejects the login, or is reached through a stream', async () => {
    const { actions } = await startProtected(LONG_HOLD);
    const pool = await database.warmPool();
    expect(await failureOf(database.pool({ port: await freePort() }).query('select 1'))).toMatchObject(
      REFUSED,
    );
    expect(await failureOf(database.pool({ user: 'nobody' }).query('select 1'))).toMatchObject({
      code: '28000',
    });
    await database.shutDownUnder(pool);
    const tunnelled = database.pool({ stream: () => new (class Tunnel extends Socket {})() });

    expect(await failureOf(tunnelled.query('select 1'))).toMatchObject(REFUSED);
    expect(actions).not.toContain('held');
  });

  it('is not dialled again while the client still fetches a password for the last try', async () => {
    await startProtected(LONG_HOLD);
    const [READY, ASK_FOR_PASSWORD] = ['R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I', 'R\0\0\0\x08\0\0\0\x03'];
    let accepted = 0;
    const server = createServer((socket) =>
      socket.once('data', () => (accepted++ === 0 ? socket.write(READY) : socket.end(ASK_FOR_PASSWORD))),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => server.close());
    const { port } = server.address() as AddressInfo;
    await database.client({ port }).connect();

    await failureOf(database.client({ port, password: () => sleep(300).then(() => 'secret') }).connect());

    expect(accepted).toBe(2);
  });
});
