// CommonJS in both builds, since only `require` can load an optional peer at once, and under Jest too.
import type * as Pg from 'pg';

export type PgDriver = Pick<typeof Pg, 'Client' | 'Pool'>;

/** The name is written out, so that a bundler finds it. The `try` tells it that it is optional. */
export function loadPg(): PgDriver | { readonly error: unknown } {
  try {
    return require('pg') as PgDriver;
  } catch (error) {
    return { error };
  }
}
