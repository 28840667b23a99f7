// CommonJS in both builds, since only `require` can load an optional peer at once, and under Jest too.
import type * as BullMQ from 'bullmq';
import type * as IORedis from 'ioredis';

export interface Peers {
  readonly bullmq: typeof BullMQ;
  readonly ioredis: typeof IORedis;
}

/** The names are written out, so that a bundler finds them. The `try` tells it that they are optional. */
export function loadBullmq(): Peers | { readonly error: unknown } {
  try {
    return { bullmq: require('bullmq') as typeof BullMQ, ioredis: require('ioredis') as typeof IORedis };
  } catch (error) {
    return { error };
  }
}
