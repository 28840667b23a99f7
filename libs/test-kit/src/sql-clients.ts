// The real drivers and ORMs behind one small face, each used as its own manual shows.
import type * as Cls from '@nestjs-cls/transactional';
import type * as ClsTypeOrm from '@nestjs-cls/transactional-adapter-typeorm';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex, { type Knex } from 'knex';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import { QueryTypes, Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';

import { type Prisma, prismaOn } from './prisma.js';
import { requireBesideNest } from './require-beside-nest.js';

const { Propagation, TransactionHost } = requireBesideNest<typeof Cls>('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireBesideNest<typeof ClsTypeOrm>(
  '@nestjs-cls/transactional-adapter-typeorm',
);

export type Query = (sql: string) => Promise<unknown>;

type Work = (query: TransactionQuery) => Promise<unknown>;

/** `nested` begins a transaction inside it, in the client's own way where it has one. */
export type TransactionQuery = Query & { nested(work: Work): Promise<unknown> };

async function inSavepoint(query: TransactionQuery, work: Work): Promise<unknown> {
  await query('SAVEPOINT nested');
  try {
    return await work(query);
  } catch (error) {
    await query('ROLLBACK TO SAVEPOINT nested');
    throw error;
  }
}

function inTransaction(query: Query, nested?: (work: Work) => Promise<unknown>): TransactionQuery {
  const own: TransactionQuery = Object.assign((sql: string) => query(sql), {
    nested: nested ?? ((work: Work) => inSavepoint(own, work)),
  });
  return own;
}

export interface SqlClient {
  readonly query: Query;
  transaction(work: Work): Promise<unknown>;
  close(): Promise<unknown>;
}

export type SqlServer = 'postgres' | 'mariadb';

type Connect = (port: number, poolSize: number) => SqlClient | Promise<SqlClient>;

const ignore = (): undefined => undefined;
export const loginTo = (
  server: SqlServer,
  port: number,
): { host: string; port: number; user: string; database: string } => ({
  host: '127.0.0.1',
  port,
  ...(server === 'postgres' ? { user: 'test', database: 'postgres' } : { user: 'root', database: 'test' }),
});

/** As people write it: a ROLLBACK that fails hides the first error. */
async function byHand(query: Query, release: () => void, work: Work): Promise<unknown> {
  try {
    await query('BEGIN');
    const result = await work(inTransaction(query));
    await query('COMMIT');
    return result;
  } catch (error) {
    await query('ROLLBACK');
    throw error;
  } finally {
    release();
  }
}

/** A checked-out client that loses its connection would otherwise end the process. */
export function pgPool(port: number, max: number): pg.Pool {
  const pool = new pg.Pool({ ...loginTo('postgres', port), max }).on('error', ignore);
  return pool.on('connect', (client) => client.on('error', ignore));
}

const rawPg: Connect = (port, max) => {
  const pool = pgPool(port, max);
  return {
    query: (sql) => pool.query(sql),
    async transaction(work) {
      const client = await pool.connect();
      return byHand(
        (sql) => client.query(sql),
        () => client.release(),
        work,
      );
    },
    close: () => pool.end(),
  };
};

const rawMysql: Connect = (port, connectionLimit) => {
  const pool = mysql.createPool({ ...loginTo('mariadb', port), connectionLimit });
  return {
    query: (sql) => pool.query(sql),
    async transaction(work) {
      const connection = await pool.getConnection();
      return byHand(
        (sql) => connection.query(sql),
        () => connection.release(),
        work,
      );
    },
    close: () => pool.end().catch(ignore),
  };
};

export function typeOrmSource(server: SqlServer, port: number, poolSize: number): Promise<DataSource> {
  const { user: username, ...login } = loginTo(server, port);
  return new DataSource({ type: server, ...login, username, poolSize }).initialize();
}

const typeOrm =
  (server: SqlServer): Connect =>
  async (port, poolSize) => {
    const source = await typeOrmSource(server, port, poolSize);
    const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
    const host = new TransactionHost<ClsTypeOrm.TransactionalAdapterTypeOrm>({
      ...adapter.optionsFactory(source),
      connectionName: undefined,
      enableTransactionProxy: false,
      defaultTxOptions: {},
    } as never);
    const query: Query = (sql) => host.tx.query(sql);
    const nested = (work: Work): Promise<unknown> =>
      host.withTransaction(Propagation.Nested, () => work(inTransaction(query, nested)));
    return {
      query,
      transaction: (work) => host.withTransaction(() => work(inTransaction(query, nested))),
      close: () => source.destroy(),
    };
  };

export function knexPool(server: SqlServer, port: number, max: number): Knex {
  const client = server === 'postgres' ? 'pg' : 'mysql2';
  return knex({
    client,
    connection: loginTo(server, port),
    pool: { min: 0, max },
    log: { warn: ignore, error: ignore },
  });
}

const knexOn =
  (server: SqlServer): Connect =>
  (port, max) => {
    const db = knexPool(server, port, max);
    return {
      query: async (sql) => (await db.raw(sql)) as unknown,
      transaction: (work) =>
        db.transaction((transaction) => work(inTransaction(async (sql) => transaction.raw<unknown>(sql)))),
      close: () => db.destroy(),
    };
  };

export function sequelizePool(server: SqlServer, port: number, max: number): Sequelize {
  const { user: username, ...login } = loginTo(server, port);
  const dialect = server === 'postgres' ? server : 'mysql';
  return new Sequelize({ dialect, ...login, username, pool: { max }, logging: false });
}

const sequelize: Connect = (port, max) => {
  const db = sequelizePool('postgres', port, max);
  const type = QueryTypes.RAW;
  return {
    query: (sql) => db.query(sql, { type }),
    transaction: (work) =>
      db.transaction((transaction) => work(inTransaction((sql) => db.query(sql, { type, transaction })))),
    close: () => db.close(),
  };
};

const postgresJs: Connect = (port, max) => {
  const db = postgres({ ...loginTo('postgres', port), max, onnotice: ignore });
  return {
    query: async (sql) => db.unsafe(sql),
    transaction: (work) =>
      db.begin((transaction) => work(inTransaction(async (sql) => transaction.unsafe(sql)))),
    close: () => db.end({ timeout: 0 }),
  };
};

const inside = (client: Omit<SqlClient, 'close'>): TransactionQuery =>
  inTransaction(client.query, (work) => client.transaction(work));

const drizzleOrm: Connect = (port, max) => {
  const db = drizzle(pgPool(port, max));
  const on = (handle: Pick<typeof db, 'execute' | 'transaction'>): Omit<SqlClient, 'close'> => ({
    query: async (sql) => handle.execute(drizzleSql.raw(sql)),
    transaction: (work) => handle.transaction((inner) => work(inside(on(inner)))),
  });
  return {
    ...on(db),
    close: () => db.$client.end(),
  };
};

const prisma: Connect = (port, max) => {
  const db = prismaOn(pgPool(port, max));
  const patient = { maxWait: 60_000, timeout: 60_000 };
  const on = (handle: Prisma): Omit<SqlClient, 'close'> => ({
    query: async (sql) => handle.$queryRawUnsafe(sql),
    transaction: (work) => handle.$transaction((inner) => work(inside(on(inner))), patient),
  });
  return {
    ...on(db),
    close: () => db.$disconnect(),
  };
};

export const SQL_CLIENTS: Readonly<Record<SqlServer, Readonly<Record<string, Connect>>>> = {
  postgres: {
    pg: rawPg,
    TypeORM: typeOrm('postgres'),
    Knex: knexOn('postgres'),
    Sequelize: sequelize,
    'postgres.js': postgresJs,
    Drizzle: drizzleOrm,
    Prisma: prisma,
  },
  mariadb: { mysql2: rawMysql, TypeORM: typeOrm('mariadb'), Knex: knexOn('mariadb') },
};
