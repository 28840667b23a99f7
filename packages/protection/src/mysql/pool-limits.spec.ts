import { afterAll, beforeAll, expect, it } from '@jest/globals';
import mysql from 'mysql2/promise';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, until } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMariadb, startMariadb } from '../../../../libs/test-kit/src/mariadb.js';
import { appLogin } from '../../../../libs/test-kit/src/mysql-clients.js';
import { startProtectedRequests } from '../../../../libs/test-kit/src/protected-requests.js';

describeWithMariadb("with protectClients, mysql2's pool", () => {
  let server;
  beforeAll(async () => void (server = await startMariadb()));
  afterAll(() => server.stop());

  it('keeps the places of a limited line for other requests than a resend', async () => {
    await startProtectedRequests();
    const proxy = await CuttingProxy.start(server.port);
    afterTest(() => proxy.stop());
    const pool = mysql.createPool({ ...appLogin(proxy.port), connectionLimit: 1, queueLimit: 1 });
    afterTest(() => pool.end());
    await pool.query('select 1');
    proxy.cut('after', /'lost'/);

    const failure = failureOf(pool.query("select 'lost'"));
    const taken = await pool.getConnection();
    expect(await failure).toMatchObject({ fatal: true });
    const next = pool.query('select 2 as n');
    taken.release();

    expect((await next)[0]).toEqual([{ n: 2 }]);
  });

  it('ends cleanly when the app shuts down while many calls are held', async () => {
    const pool = mysql.createPool(appLogin(server.port));
    let ending;
    const owner = { provide: 'pool', useValue: { onModuleDestroy: () => (ending = pool.end()) } };
    const { app, actions } = await startProtectedRequests({ databaseHold: '20s' }, [owner]);
    await pool.query('do 1');
    await server.shutDown();
    const errors = Promise.all(Array.from({ length: 15 }, () => failureOf(pool.query('select 1'))));
    await until(() => actions.filter((action) => action === 'held').length === 15);

    await app.close();

    await expect(ending).resolves.toBeUndefined();
    expect(await errors).toHaveLength(15);
  });
});
