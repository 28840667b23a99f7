import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import type { Pool } from 'pg';

/** The part of the generated client that typed code uses. */
export interface Prisma {
  $queryRawUnsafe(sql: string): Promise<unknown>;
  $transaction(work: (transaction: Prisma) => Promise<unknown>, options?: object): Promise<unknown>;
  $disconnect(): Promise<void>;
}

/** The client that `npm test` has generated from `libs/client-zoo/schema.prisma`. */
export function prismaOn(pool: Pool): Prisma {
  const { PrismaClient } = createRequire(import.meta.url)('../../../build/prisma/commonjs/index.js') as {
    PrismaClient: new (options: object) => Prisma;
  };
  return new PrismaClient({ adapter: new PrismaPg(pool, { disposeExternalPool: true }) });
}
