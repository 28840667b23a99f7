import type { IncidentStore } from '../../core/src/index.js';
import { INCIDENT_BOUNDS } from '../../core/src/internal.js';
import { defineScripts, type RedisClient } from './redis-client.js';
import { CLOCK } from './scripts.js';

/** Change it whenever a key's name or type changes. */
const FORMAT = 'i1';
const { keepMs, maxRecords } = INCIDENT_BOUNDS;

// A record is ranked by the time of its last save. Unless it is minor, an offset puts it above all that are.
const START = `${CLOCK}
local ranks, records, major = KEYS[1], KEYS[2], 1e13
now = math.floor(now)
`;

const SCRIPTS = {
  // ARGV: id, record, 1 if it is minor.
  save: `${START}
local function forget(ids)
  for _, id in ipairs(ids) do redis.call('ZREM', ranks, id) redis.call('HDEL', records, id) end
end
redis.call('HSET', records, ARGV[1], ARGV[2])
redis.call('ZADD', ranks, now + (ARGV[3] == '1' and 0 or major), ARGV[1])
for _, offset in ipairs({ 0, major }) do
  forget(redis.call('ZRANGEBYSCORE', ranks, offset, offset + now - ${keepMs}))
end
forget(redis.call('ZRANGE', ranks, 0, -${maxRecords + 1}))
redis.call('PEXPIRE', ranks, ${keepMs})
redis.call('PEXPIRE', records, ${keepMs})`,
  // ARGV: within.
  read: `${START}
local found = {}
for _, offset in ipairs({ 0, major }) do
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', ranks, offset + now - tonumber(ARGV[1]), offset + major - 1)) do
    found[#found + 1] = redis.call('HGET', records, id) or nil
  end
end
return found`,
};

export function redisIncidents(client: RedisClient, prefix: string): IncidentStore {
  const keys = ['ranks', 'records'].map((name) => `${prefix}:${FORMAT}:{incidents}:${name}`);
  const run = defineScripts(client, FORMAT, SCRIPTS, keys.length);
  return {
    save: (id, record, isMinor) => run('save', ...keys, id, record, Number(isMinor)),
    read: async (withinMs) => (await run('read', ...keys, withinMs)) as string[],
  };
}
