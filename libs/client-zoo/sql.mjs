import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import otherPg from 'pg-copy';
import { freePort } from '../servers/src/free-port.js';
import { CuttingProxy } from '../test-kit/src/cutting-proxy.js';
import { Database } from '../test-kit/src/databases.js';
import { startMariadb } from '../test-kit/src/mariadb.js';
import { prismaOn } from '../test-kit/src/prisma.js';
import { loginTo, pgPool, SQL_CLIENTS } from '../test-kit/src/sql-clients.js';
import BetterSqlite3 from './better-sqlite3.cjs';

const POOL_SIZE = 3;
const LOCK = 'select * from accounts where id = 1 for update nowait';
const mark = (id) => `insert into marks values ('${id}')`;

const DRIVERS = Object.entries(SQL_CLIENTS).flatMap(([server, clients]) =>
  Object.entries(clients).map(([name, connect]) => ({ name: `${name} on ${server}`, server, connect })),
);
const nodeSqlite = process.getBuiltinModule('node:sqlite');
const SQLITE = {
  'better-sqlite3': (path) => new BetterSqlite3(path, { timeout: 0 }),
  ...(nodeSqlite && { 'node:sqlite': (path) => new nodeSqlite.DatabaseSync(path) }),
};

/** Makes the tables, and holds account 1 locked until the end. */
export async function lockedDatabase(server, port, atEnd) {
  const database = Object.assign(new Database(server), { port });
  const holder = await database.session();
  atEnd(() => holder.end());
  for (const sql of [
    'create table marks (name varchar(200))',
    'create table accounts (id int primary key, balance int)',
    'insert into accounts values (1, 100)',
    'begin',
    LOCK,
  ])
    await holder.rows(sql);
  return database;
}

/** TypeORM connects as it is made, so it is given a server that then goes away. */
async function whoseServerIsGone({ connect }, port, atEnd) {
  // On a reserved port, since another test's server could take any other once it is closed.
  const proxy = await CuttingProxy.start(port, await freePort());
  const db = await connect(proxy.port, POOL_SIZE);
  proxy.stop();
  atEnd(() => db.close());
  await db.query('select 1').catch(() => undefined);
  return db;
}

function sqliteClient(open, atEnd) {
  const directory = mkdtempSync(join(tmpdir(), 'breakwater-sqlite-'));
  const [db, holder] = [open(join(directory, 'main.db')), open(join(directory, 'locked.db'))];
  atEnd(() => [db.close(), holder.close(), rmSync(directory, { recursive: true })]);
  holder.exec('create table accounts (id)');
  db.exec(
    `pragma synchronous = off; create table marks (name); attach '${join(directory, 'locked.db')}' as locked`,
  );
  const [insert, locked] = [
    db.prepare('insert into marks values (?)'),
    db.prepare('select * from locked.accounts'),
  ];
  holder.exec('begin exclusive');
  return {
    write: async (id) => insert.run(id),
    arrived: () =>
      db
        .prepare('select name from marks')
        .all()
        .map(({ name }) => name),
    failedRead: async () => locked.all(),
    async rolledBack(id) {
      db.exec('begin');
      try {
        // node:sqlite does not say whose a statement is, so one that is older than the app counts as committed.
        db.prepare('insert into marks values (?)').run(id);
        locked.all();
      } finally {
        db.exec('rollback');
      }
    },
  };
}

export const sqlClients = {
  names: [
    ...DRIVERS.map(({ name }) => name),
    'a second copy of pg',
    "Prisma's models",
    'a Prisma batch',
    ...Object.keys(SQLITE),
  ],
  async start(atEnd, { postgres }) {
    const mariadb = await startMariadb();
    atEnd(() => mariadb.stop());
    const databases = { postgres, mariadb: await lockedDatabase('mariadb', mariadb.port, atEnd) };
    const clients = {};
    for (const driver of DRIVERS) {
      const database = databases[driver.server];
      const [db, gone] = [
        await driver.connect(database.port, POOL_SIZE),
        await whoseServerIsGone(driver, database.port, atEnd),
      ];
      atEnd(() => db.close());
      clients[driver.name] = {
        transaction: db.transaction,
        read: () => db.query('select 1'),
        write: (id) => db.query(mark(id)),
        arrived: () => database.marks(),
        refused: () => gone.query(mark('never')),
        failedRead: () => db.query(LOCK),
        rolledBack: (id) => db.transaction((query) => query(mark(id)).then(() => query(LOCK))),
      };
    }

    const arrived = () => postgres.marks();
    const copy = new otherPg.Pool({ ...loginTo('postgres', postgres.port), max: POOL_SIZE });
    const prisma = prismaOn(pgPool(postgres.port, POOL_SIZE));
    atEnd(() => Promise.all([copy.end(), prisma.$disconnect()]));
    const create = (on, name) => on.mark.createMany({ data: { name } });
    const patient = { maxWait: 60_000, timeout: 60_000 };
    return {
      ...clients,
      'a second copy of pg': {
        write: (id) => copy.query(mark(id)),
        arrived,
        failedRead: () => copy.query(LOCK),
      },
      "Prisma's models": {
        write: async (id) => create(prisma, id),
        arrived,
        failedRead: () =>
          prisma.account.findUnique({ where: { id: 1 } }).then(() => prisma.$queryRawUnsafe(LOCK)),
        rolledBack: (id) =>
          prisma.$transaction((on) => create(on, id).then(() => on.$queryRawUnsafe(LOCK)), patient),
      },
      'a Prisma batch': {
        write: (id) => prisma.$transaction([create(prisma, id), prisma.account.count()], patient),
        arrived,
        rolledBack: (id) => prisma.$transaction([create(prisma, id), prisma.$queryRawUnsafe(LOCK)], patient),
      },
      ...Object.fromEntries(Object.entries(SQLITE).map(([name, open]) => [name, sqliteClient(open, atEnd)])),
    };
  },
};
