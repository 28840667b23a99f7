import { createRequire } from 'node:module';
import { MikroORM } from '@mikro-orm/mysql';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { Kysely, MysqlDialect, sql as kyselySql } from 'kysely';
import knex from 'knex';
import mysql from 'mysql2/promise';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import type { Query } from './sql-clients.js';

export interface MysqlClient {
  readonly query: Query;
  transaction(work: (query: Query) => Promise<unknown>): Promise<unknown>;
  close(): Promise<unknown>;
}

type Connect = (port: number, poolSize: number) => MysqlClient | Promise<MysqlClient>;

const ignore = (): undefined => undefined;

/** As the account that `read_only` binds. */
export const appLogin = (port: number): { host: string; port: number; user: string; database: string } => ({
  host: '127.0.0.1',
  port,
  user: 'app',
  database: 'test',
});

const plain =
  (driver: typeof mysql): Connect =>
  (port, connectionLimit) => {
    const pool = driver.createPool({ ...appLogin(port), connectionLimit });
    return {
      query: (sql) => pool.execute(sql),
      async transaction(work) {
        const connection = await pool.getConnection();
        try {
          await connection.beginTransaction();
          await work((sql) => connection.query(sql));
          await connection.commit();
        } catch (error) {
          await connection.rollback();
          throw error;
        } finally {
          connection.release();
        }
      },
      close: () => pool.end(),
    };
  };

const requireAsMikroOrm = createRequire(createRequire(import.meta.url).resolve('@mikro-orm/mysql'));

/** mysql2 and each ORM on it, used as its own manual shows. */
export const MYSQL_CLIENTS: Readonly<Record<string, Connect>> = {
  mysql2: plain(mysql),
  'an older mysql2': plain(requireAsMikroOrm('mysql2/promise') as typeof mysql),

  async TypeORM(port, poolSize) {
    const source = new DataSource({ type: 'mariadb', ...appLogin(port), username: 'app', poolSize });
    await source.initialize();
    return {
      query: (sql) => source.query(sql),
      transaction: (work) => source.transaction((manager) => work((sql) => manager.query(sql))),
      close: () => source.destroy(),
    };
  },

  Drizzle(port, connectionLimit) {
    const db = drizzle(mysql.createPool({ ...appLogin(port), connectionLimit }));
    return {
      query: async (sql) => db.execute(drizzleSql.raw(sql)),
      transaction: (work) =>
        db.transaction((inner) => work(async (sql) => inner.execute(drizzleSql.raw(sql)))),
      close: () => db.$client.end(),
    };
  },

  Kysely(port, connectionLimit) {
    const { pool } = mysql.createPool({ ...appLogin(port), connectionLimit });
    const db = new Kysely({ dialect: new MysqlDialect({ pool: pool as never }) });
    return {
      query: (sql) => kyselySql.raw(sql).execute(db),
      transaction: (work) =>
        db.transaction().execute((inner) => work((sql) => kyselySql.raw(sql).execute(inner))),
      close: () => db.destroy(),
    };
  },

  Knex(port, max) {
    const log = { warn: ignore, error: ignore };
    const db = knex({ client: 'mysql2', connection: appLogin(port), pool: { min: 0, max }, log });
    return {
      query: async (sql) => (await db.raw(sql)) as unknown,
      transaction: (work) => db.transaction((inner) => work(async (sql) => inner.raw<unknown>(sql))),
      close: () => db.destroy(),
    };
  },

  Sequelize(port, max) {
    const db = new Sequelize({
      dialect: 'mysql',
      ...appLogin(port),
      username: 'app',
      pool: { max },
      logging: false,
    });
    return {
      query: (sql) => db.query(sql),
      transaction: (work) => db.transaction((transaction) => work((sql) => db.query(sql, { transaction }))),
      close: () => db.close(),
    };
  },

  async MikroORM(port, max) {
    const { database: dbName, ...login } = appLogin(port);
    const orm = await MikroORM.init({
      ...login,
      dbName,
      pool: { min: 0, max },
      discovery: { warnWhenNoEntities: false },
      ensureDatabase: false,
      driverOptions: { log: { warn: ignore } },
    });
    return {
      query: (sql) => orm.em.fork().execute(sql),
      transaction: (work) => orm.em.fork().transactional((em) => work((sql) => em.execute(sql))),
      close: () => orm.close(),
    };
  },
};
