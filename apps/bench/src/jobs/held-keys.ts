// Fills the queue `bench` with ordered keys, each held by a job that waits for a day. Submitting so many would take
// minutes, so these write the stored form on the server.
import type { Redis } from 'ioredis';
import type { Postgres } from '../../../../libs/servers/src/postgres-server.js';

const DAY_MS = 86_400_000;
const KEYS_PER_SCRIPT = 10_000;

/** KEYS: the queue's prefix. ARGV: the first and last number, and BullMQ's score for the jobs' time. */
const HOLD_ON_REDIS = `for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
  local id, group = 'held-' .. number, 'key-' .. number
  redis.call('HSET', KEYS[1] .. id, 'name', 'ordered', 'data', '{}', 'group', group, 'limit', 1, 'ordered', 1)
  redis.call('ZADD', KEYS[1] .. 'delayed', ARGV[3], id)
  redis.call('ZADD', KEYS[1] .. 'groups:' .. group .. ':slots', 2, id)
  redis.call('SADD', KEYS[1] .. 'groups', group)
end`;

const HOLD_ON_POSTGRES = `with added as (
    insert into breakwater.jobs (queue, ticket, work_digest, data)
    select 'bench', md5(number::text), '', '{}' from generate_series($1::integer, $2) number returning id, queue, ticket
  )
  insert into breakwater.job_states (id, queue, ticket, job_group, group_limit, line_rank, is_ordered, state, due_at)
  select *, 'key-' || ticket, 1, 2, true, 'delayed', now() + interval '1 day' from added`;

export async function holdKeysOnRedis(redis: Redis, first: number, last: number): Promise<void> {
  const score = (Date.now() + DAY_MS) * 0x1000;
  for (let from = first; from <= last; from += KEYS_PER_SCRIPT)
    await redis.eval(
      HOLD_ON_REDIS,
      1,
      '{bench}:breakwater:',
      from,
      Math.min(from + KEYS_PER_SCRIPT - 1, last),
      score,
    );
}

export async function holdKeysOnPostgres({ pool }: Postgres, first: number, last: number): Promise<void> {
  await pool.query(HOLD_ON_POSTGRES, [first, last]);
  // Otherwise autovacuum would do this during a round, at that round's cost.
  await pool.query('vacuum analyze');
}
