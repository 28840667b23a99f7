import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { launchPgbouncer } from '../../../../libs/servers/src/pgbouncer-server.js';
import { circuitContract } from '../../../../libs/store-contracts/circuits.mjs';
import { incidentContract } from '../../../../libs/store-contracts/incidents.mjs';
import { limitContract, limitsIn } from '../../../../libs/store-contracts/limits.mjs';
import { memberContract } from '../../../../libs/store-contracts/members.mjs';
import { newClaim, recordContract } from '../../../../libs/store-contracts/records.mjs';
import { describeWithPgbouncer } from '../../../../libs/test-kit/src/pgbouncer.js';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';
import { CLEAN_BATCH } from '../connection/cleaner.js';
import { Database } from '../connection/database.js';
import { postgresStore } from '../index.js';
import { deleteExpiredRows } from './expired-rows.js';

const HOUR = 3_600_000;
const ODD_TEXT = `'); drop table x; -- $1 \\ " \0 \ud800 é😀`;

describeWithPostgres('postgresStore, with no superuser', () => {
  let server;
  let prefixes = 0;
  const opened = [];
  const urlOf = (port, user) => `postgres://${user}@127.0.0.1:${port}/postgres`;
  function open(connection, prefix = `shop${++prefixes}`) {
    opened.push(postgresStore({ connection, prefix }));
    return opened.at(-1);
  }
  /** A store with a pool of its own, as another process has. */
  const openApart = (prefix) =>
    open(
      { connectionString: urlOf(server.port, 'app'), application_name: `process ${opened.length}` },
      prefix,
    );

  beforeAll(async () => {
    server = await startPostgres();
    await server.pool.query(`create role app login; grant create on database postgres to app;
      create role strict login in role app; alter role strict set role = app;
      alter role strict set default_transaction_isolation = serializable; alter role strict set synchronous_commit = off`);
  });
  afterAll(async () => {
    await Promise.all(opened.map((store) => store.close()));
    await server.stop();
  });

  function contracts(url) {
    let store;
    beforeAll(() => void (store = open(url())));
    describe('limits', () => {
      limitContract(limitsIn(() => store));
    });
    describe('records', () => {
      recordContract(async () => store.records);
    });
    describe('circuits', () => {
      circuitContract(async () => open(url()));
    });
    describe('incidents', () => {
      incidentContract(async () => open(url()).incidents);
    });
    describe('members', () => {
      memberContract(async () => open(url()).members);
    });
  }

  describe('directly', () => {
    contracts(() => urlOf(server.port, 'app'));
  });

  describeWithPgbouncer('behind PgBouncer, where SERIALIZABLE is the default', () => {
    let bouncer;
    beforeAll(
      async () => void (bouncer = await launchPgbouncer(server.port, { default_pool_size: 3 }, 'strict')),
    );
    afterAll(() => bouncer.stop());
    contracts(() => urlOf(bouncer.port, 'strict'));
  });

  it.each(['sliding-window', 'token-bucket'])(
    'keeps a %s exact across pools that ask for keys in opposite orders',
    async (algorithm) => {
      const rate = { algorithm, limit: 50, burst: 50, per: 24 * HOUR };
      const takeAll = async (keys) => {
        const store = openApart(algorithm);
        const granted = [];
        for (let round = 0; round < 20; round++) {
          const take = async (key) =>
            (await store.take({ id: 'login', rate, key, cost: 1, ahead: 0 })).granted && granted.push(key);
          await Promise.all(keys.map(take));
        }
        return granted;
      };
      const granted = (
        await Promise.all(['abcd', 'dcba', 'badc', 'cdab'].map((keys) => takeAll(keys.split(''))))
      ).flat();
      expect(granted.toSorted().join('')).toBe(['a', 'b', 'c', 'd'].map((key) => key.repeat(50)).join(''));
    },
  );

  it("keeps a user's bound exact under a race, and gives a shared key to one", async () => {
    const stores = [openApart('race'), openApart('race')];
    const race = async (claimOf) => {
      const claims = Array.from({ length: 40 }, (_, index) =>
        stores[index % 2].records.claim({ ...claimOf(index), holder: `holder ${index}` }),
      );
      return (await Promise.all(claims)).filter(({ state }) => state === 'claimed').length;
    };
    const [bounded, shared] = [newClaim({ maxPerUser: 7 }), newClaim({ user: undefined })];
    expect([await race((index) => ({ ...bounded, key: `key ${index}` })), await race(() => shared)]).toEqual([
      7, 1,
    ]);
    // A crash empties the counts.
    await server.pool.query('truncate breakwater.record_counts');
    expect(await race((index) => ({ ...bounded, key: `later ${index}` }))).toBe(0);
  });

  it('does not count a full user anew for each claim, and still finds room that has come free', async () => {
    const { records } = open(urlOf(server.port, 'app'), 'full');
    const claim = newClaim({ user: 'ann', maxPerUser: 1_000 });
    await records.find(claim);
    await server.pool.query(`insert into breakwater.records
      select 'full', 'ann', key, '', '', '', now(), false, '', now() + '1 hour' from generate_series(1, 1000) as key`);
    expect(await records.claim(claim)).toEqual({ state: 'full' });

    const countedAt = (time) => server.pool.query(`update breakwater.record_counts set counted_at = ${time}`);
    await countedAt("now() + '1 hour'");
    await records.remove({ user: 'ann', key: '1' });
    expect(await records.claim(claim)).toEqual({ state: 'full' });
    await countedAt("now() - interval '1 second'");
    expect(await records.claim(claim)).toEqual({ state: 'claimed' });
  });

  it('keeps prefixes, names, keys and messages as text', async () => {
    const [store, other] = [ODD_TEXT, ODD_TEXT.replace('\ud800', '\ud801')].map((text) =>
      open(urlOf(server.port, 'app'), text.replaceAll(' ', '')),
    );
    const key = ODD_TEXT + Array.from({ length: 2_000 }, Math.random).join('');
    await store.announce(ODD_TEXT, { key, change: 'forced', remainingMs: 0, id: 'n' });
    expect(await store.notices(ODD_TEXT)).toMatchObject([{ key }]);
    expect(await other.notices(ODD_TEXT)).toEqual([]);

    const { cursor, now } = await store.members.sync('a', undefined, undefined);
    await store.members.send(ODD_TEXT, now + HOUR);
    expect((await store.members.sync('a', undefined, cursor)).messages).toEqual([ODD_TEXT]);

    const [claim, answer] = [newClaim(), JSON.stringify({ z: ODD_TEXT, a: 1 })];
    await store.records.claim(claim);
    await store.records.end(claim, answer);
    expect([await store.records.find(claim), await other.records.find(claim)]).toEqual([
      { state: 'done', answer },
      undefined,
    ]);
  });

  it('cleans away every row whose time is up, and no other', async () => {
    const tables = ['records', 'record_counts', 'limits', 'circuits', 'members', 'messages', 'incidents'];
    const count = async (table) => (await server.pool.query(`select from breakwater.${table}`)).rowCount;
    const store = open(urlOf(server.port, 'app'));
    const rate = { algorithm: 'sliding-window', limit: 1, burst: 1, per: HOUR };
    async function fill(name, keys) {
      const take = (_, key) => store.take({ id: name, rate, key: String(key), cost: 1, ahead: 0 });
      await Promise.all(Array.from({ length: keys }, take));
      await store.records.claim(newClaim());
      await store.announce(name, { key: '', change: 'forced', remainingMs: 0, id: name });
      await store.members.sync(name, 'report', undefined);
      await store.incidents.save(name, 'record', false);
      await store.members.send(name, Date.now() + HOUR);
    }
    await fill('old', 2 * CLEAN_BATCH);
    for (const table of tables) await server.pool.query(`update breakwater.${table} set expires_at = now()`);
    await fill('new', 1);

    const database = new Database({ connection: urlOf(server.port, 'app') }, 'test');
    opened.push(database);
    let deleted;
    do deleted = await deleteExpiredRows(database);
    while (deleted >= CLEAN_BATCH);
    expect(await Promise.all([...tables, 'limit_calls'].map(count))).toEqual([1, 1, 1, 1, 1, 1, 1, 1]);
  });
});
