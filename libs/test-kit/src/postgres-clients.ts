// Every client that reaches PostgreSQL through pg, behind the face of `sql-clients.ts`.
import { createRequire } from 'node:module';
import { type EntityManager, MikroORM } from '@mikro-orm/postgresql';
import { Kysely, PostgresDialect, sql as kyselySql } from 'kysely';
import { loginTo, pgPool, type Query, SQL_CLIENTS, typeOrmSource } from './sql-clients.js';

// Sequelize loads this at its first use, and Jest's loader tells nobody of that.
createRequire(import.meta.url)('sequelize/lib/dialects/postgres/connection-manager');

export interface PgClient {
  readonly query: Query;
  transaction(work: (query: Query) => Promise<unknown>): Promise<unknown>;
  close(): Promise<unknown>;
}

type Connect = (port: number, poolSize: number) => PgClient | Promise<PgClient>;

const typeOrm: Connect = async (port, poolSize) => {
  const source = await typeOrmSource('postgres', port, poolSize);
  return {
    query: (sql) => source.query(sql),
    transaction: (work) => source.transaction((manager) => work((sql) => manager.query(sql))),
    close: () => source.destroy(),
  };
};

const kysely: Connect = (port, max) => {
  const db = new Kysely<object>({ dialect: new PostgresDialect({ pool: pgPool(port, max) }) });
  const on = (handle: Kysely<object>) => (sql: string) => kyselySql.raw(sql).execute(handle);
  return {
    query: on(db),
    transaction: (work) => db.transaction().execute((inner) => work(on(inner))),
    close: () => db.destroy(),
  };
};

const mikroOrm: Connect = async (port, max) => {
  const { database: dbName, ...login } = loginTo('postgres', port);
  const orm = await MikroORM.init({
    ...login,
    dbName,
    pool: { min: 0, max },
    discovery: { warnWhenNoEntities: false },
    driverOptions: { log: { warn: () => undefined } },
  });
  const on = (manager: EntityManager) => (sql: string) => manager.execute(sql);
  return {
    query: on(orm.em.fork({ disableContextResolution: true })),
    transaction: (work) => orm.em.fork().transactional((inner) => work(on(inner))),
    close: () => orm.close(),
  };
};

const { 'postgres.js': _notOnPg, ...others } = SQL_CLIENTS.postgres;

export const PG_CLIENTS: Readonly<Record<string, Connect>> = {
  ...others,
  TypeORM: typeOrm,
  Kysely: kysely,
  MikroORM: mikroOrm,
};
