// The real drivers and ORMs behind one small face, each used as its own manual shows.
import type * as Cls from '@nestjs-cls/transactional';
import type * as ClsTypeOrm from '@nestjs-cls/transactional-adapter-typeorm';
import knex from 'knex';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import { QueryTypes, Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';

import { requireBesideNest } from './require-beside-nest.js';

const { TransactionHost } = requireBesideNest<typeof Cls>('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = requireBesideNest<typeof ClsTypeOrm>(
  '@nestjs-cls/transactional-adapter-typeorm',
);

export type Query = (sql: string) => Promise<unknown>;

export interface SqlClient {
  readonly query: Query;
  transaction(work: (query: Query) => Promise<unknown>): Promise<unknown>;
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
async function byHand(
  query: Query,
  release: () => void,
  work: (query: Query) => Promise<unknown>,
): Promise<unknown> {
  try {
    await query('BEGIN');
    const result = await work(query);
    await query('COMMIT');
    return result;
  } catch (error) {
    await query('ROLLBACK');
    throw error;
  } finally {
    release();
  }
}

const rawPg: Connect = (port, max) => {
  const pool = new pg.Pool({ ...loginTo('postgres', port), max }).on('error', ignore);
  pool.on('connect', (client) => client.on('error', ignore));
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
    return {
      query,
      transaction: (work) => host.withTransaction(() => work(query)),
      close: () => source.destroy(),
    };
  };

const knexOn =
  (server: SqlServer): Connect =>
  (port, max) => {
    const client = server === 'postgres' ? 'pg' : 'mysql2';
    const db = knex({
      client,
      connection: loginTo(server, port),
      pool: { min: 0, max },
      log: { warn: ignore, error: ignore },
    });
    return {
      query: async (sql) => (await db.raw(sql)) as unknown,
      transaction: (work) =>
        db.transaction((transaction) => work(async (sql) => transaction.raw<unknown>(sql))),
      close: () => db.destroy(),
    };
  };

const sequelize: Connect = (port, max) => {
  const { user: username, ...login } = loginTo('postgres', port);
  const db = new Sequelize({ dialect: 'postgres', ...login, username, pool: { max }, logging: false });
  const type = QueryTypes.RAW;
  return {
    query: (sql) => db.query(sql, { type }),
    transaction: (work) =>
      db.transaction((transaction) => work((sql) => db.query(sql, { type, transaction }))),
    close: () => db.close(),
  };
};

const postgresJs: Connect = (port, max) => {
  const db = postgres({ ...loginTo('postgres', port), max, onnotice: ignore });
  return {
    query: async (sql) => db.unsafe(sql),
    transaction: (work) => db.begin((transaction) => work(async (sql) => transaction.unsafe(sql))),
    close: () => db.end({ timeout: 0 }),
  };
};

export const SQL_CLIENTS: Readonly<Record<SqlServer, Readonly<Record<string, Connect>>>> = {
  postgres: {
    pg: rawPg,
    TypeORM: typeOrm('postgres'),
    Knex: knexOn('postgres'),
    Sequelize: sequelize,
    'postgres.js': postgresJs,
  },
  mariadb: { mysql2: rawMysql, TypeORM: typeOrm('mariadb'), Knex: knexOn('mariadb') },
};
