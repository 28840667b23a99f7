// The ORMs for which docs/durable-work/outbox.md has a recipe.
import * as drizzleOrm from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { afterTest } from './fixtures.js';
import { fromManual } from './manual.js';
import { prismaOn } from './prisma.js';
import { knexPool, pgPool, sequelizePool, typeOrmSource } from './sql-clients.js';

const MODULES = { 'drizzle-orm': drizzleOrm, 'nestjs-breakwater/jobs': { bullJobs } };

function closedAfterTest<Orm>(orm: Orm, close: (orm: Orm) => unknown): Orm {
  afterTest(() => close(orm));
  return orm;
}

/** By the name that the manual's functions end with, how to connect until the test ends. */
export const ORMS: Readonly<Record<string, (port: number) => unknown>> = {
  TypeOrm: async (port) =>
    closedAfterTest(await typeOrmSource('postgres', port, 4), (source) => source.destroy()),
  Prisma: (port) => closedAfterTest(prismaOn(pgPool(port, 4)), (prisma) => prisma.$disconnect()),
  Drizzle: (port) => closedAfterTest(drizzle(pgPool(port, 4)), (db) => db.$client.end()),
  Knex: (port) => closedAfterTest(knexPool('postgres', port, 4), (db) => db.destroy()),
  Sequelize: (port) => closedAfterTest(sequelizePool('postgres', port, 4), (db) => db.close()),
};

export const outboxRecipe = (name: string): unknown =>
  fromManual('durable-work/outbox.md', name, MODULES, { bullJobs });
