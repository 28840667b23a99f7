import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { classify, Timeout } from 'nestjs-breakwater';
import type { MariadbServer } from '../../../../libs/servers/src/mariadb-server.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, failureOf, gate, until, watch } from '../../../../libs/test-kit/src/fixtures.js';
import { describeWithMariadb, startMariadb } from '../../../../libs/test-kit/src/mariadb.js';
import { MYSQL_CLIENTS, type MysqlClient } from '../../../../libs/test-kit/src/mysql-clients.js';
import { startProtectedRequests } from '../../../../libs/test-kit/src/protected-requests.js';
import { classifyFully } from '../../../errors/src/classify/classify.js';

const mark = (name: string): string => `insert into marks values ('${name}')`;

@Injectable()
class Reports {
  @Timeout(200)
  read(client: MysqlClient): Promise<unknown> {
    return client.query('select 1');
  }
}

describeWithMariadb('protectClients on MariaDB', () => {
  let server: MariadbServer;
  let formerPrimary: MariadbServer;
  const marks = async (): Promise<unknown[]> =>
    (await server.query('select name from test.marks order by name')).map(({ name }) => name);

  beforeAll(async () => {
    [server, formerPrimary] = await Promise.all([startMariadb(), startMariadb()]);
    for (const each of [server, formerPrimary])
      await each.query('create table test.marks (name varchar(64))');
    await formerPrimary.enableAccounts();
    await formerPrimary.query('set global read_only = 1');
  });
  beforeEach(() => server.query('delete from test.marks'));
  afterAll(() => Promise.all([server.stop(), formerPrimary.stop()]));

  describe.each(Object.entries(MYSQL_CLIENTS))('%s', (_name, connect) => {
    async function open(port: number, poolSize: number): Promise<MysqlClient> {
      const client = await connect(port, poolSize);
      afterTest(() => client.close());
      afterTest(() => server.thaw());
      await client.query('select 1');
      return client;
    }

    it('holds writes through a restart and stores each once, but answers a health check at once', async () => {
      const { inRequest, actions } = await startProtectedRequests({ databaseHold: '20s' });
      const client = await open(server.port, 2);
      await server.shutDown();

      const writes = Promise.all([
        inRequest(() => client.query(mark('a'))),
        inRequest(() => client.transaction((query) => query(mark('b')))),
        inRequest(() => client.query(mark('c'))),
      ]);
      const outcome = watch(writes);
      await until(() => actions.length >= 3 || outcome.state !== 'pending');
      const refusal = await failureOf(inRequest(() => client.query('select 1'), 'health'));
      await server.restart();
      await writes;

      expect(classify(refusal)).toMatchObject({ kind: 'system', delivery: 'not-sent' });
      expect(await marks()).toEqual(['a', 'b', 'c']);
    });

    it('finds the new primary after one refused transaction', async () => {
      const { inRequest } = await startProtectedRequests();
      const proxy = await CuttingProxy.start(formerPrimary.port);
      afterTest(() => proxy.stop());
      const client = await open(proxy.port, 1);
      proxy.switchTo(server.port);
      const write = (name: string) => inRequest(() => client.transaction((query) => query(mark(name))));

      await expect(write('refused')).rejects.toThrow(/read-only|Failed query/);
      await write('stored');

      expect(await marks()).toEqual(['stored']);
    });

    it('fails the readers of a frozen server, and lets a COMMIT and a write finish at the thaw', async () => {
      const { inRequest } = await startProtectedRequests({ frozenAfter: 300 });
      const client = await open(server.port, 3);
      const [hasWritten, mayCommit] = [gate(), gate()];
      const committing = inRequest(() =>
        client.transaction(async (query) => {
          await query(mark('committed'));
          hasWritten.open();
          await mayCommit.promise;
        }),
      );
      await hasWritten.promise;
      await Promise.all([client.query('select sleep(0.02)'), client.query('select sleep(0.02)')]);
      server.freeze();
      mayCommit.open();
      const isWriting = gate();
      const writing = inRequest(() => (isWriting.open(), client.query(mark('written'))));
      await isWriting.promise;

      // One of them has the last connection, and the other waits for the pool.
      const read = () => failureOf(inRequest(() => client.query('select * from marks')));
      const errors = await Promise.all([read(), read()]);
      server.thaw();
      await Promise.all([committing, writing, inRequest(() => client.query('select 1'))]);

      expect(errors.map((error) => classifyFully(error).category)).toEqual(['timeout', 'timeout']);
      expect(await marks()).toEqual(['committed', 'written']);
    });

    it('frees two transactions that each wait for a third connection under a @Timeout', async () => {
      const { app, inRequest } = await startProtectedRequests(true, [Reports]);
      const client = await open(server.port, 2);
      const begun = [gate(), gate()];

      const transactions = begun.map((own) =>
        inRequest(() =>
          client.transaction(async () => {
            own.open();
            await Promise.all(begun.map(({ promise }) => promise));
            await app.get(Reports).read(client);
          }),
        ),
      );
      const outcomes = await Promise.allSettled(transactions);
      await Promise.all(['a', 'b'].map((name) => client.transaction((query) => query(mark(name)))));

      expect(outcomes.map(({ status }) => status)).toContain('rejected');
      expect(await marks()).toEqual(['a', 'b']);
    });
  });
});
