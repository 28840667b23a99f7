// Each script is atomic, and uses Redis's clock. Its three keys share a hash tag.
import type { MemberStore } from '../../core/src/index.js';
import type { ScriptArguments } from './connection/script-runner.js';
import { defineScripts, type RedisClient } from './redis-client.js';
import { CLOCK } from './scripts.js';

/** Change it whenever a key's name or type changes. */
const FORMAT = 'f1';
const KEEP_MS = 300_000;
const MAX_MEMBERS = 200;
const MAX_MESSAGES = 500;

const START = `${CLOCK}
local members, reports, messages = KEYS[1], KEYS[2], KEYS[3]
now = math.floor(now)
local function forget(id) redis.call('ZREM', members, id) redis.call('HDEL', reports, id) end
`;

const SCRIPTS = {
  // ARGV: id, report or '', cursor or ''.
  sync: `${START}
if ARGV[2] ~= '' then
  redis.call('HSET', reports, ARGV[1], ARGV[2])
  redis.call('ZADD', members, now, ARGV[1])
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', members, '-inf', now - ${KEEP_MS})) do forget(id) end
  for _, id in ipairs(redis.call('ZRANGE', members, 0, -${MAX_MEMBERS + 1})) do forget(id) end
  redis.call('PEXPIRE', members, ${KEEP_MS})
  redis.call('PEXPIRE', reports, ${KEEP_MS})
end
if ARGV[3] == '' then
  local latest = redis.call('XREVRANGE', messages, '+', '-', 'COUNT', 1)[1]
  return { now, latest and latest[1] or '0-0' }
end
local reply = { now, ARGV[3] }
for _, entry in ipairs(redis.call('XRANGE', messages, ARGV[3], '+')) do
  if entry[1] ~= ARGV[3] then reply[2], reply[#reply + 1] = entry[1], entry[2][2] end
end
return reply`,
  // ARGV: since.
  read: `${START}
local found, list = {}, redis.call('ZRANGEBYSCORE', members, now - ${KEEP_MS}, '+inf', 'WITHSCORES')
for index = 1, #list, 2 do
  local id, at = list[index], tonumber(list[index + 1])
  found[#found + 1] = { id, at, now - at, at >= tonumber(ARGV[1]) and redis.call('HGET', reports, id) or '' }
end
return found`,
  // ARGV: message, not after.
  send: `${START}
if now > tonumber(ARGV[2]) then return 0 end
redis.call('XADD', messages, 'MAXLEN', ${MAX_MESSAGES}, '*', 'message', ARGV[1])
return redis.call('PEXPIRE', messages, ${KEEP_MS})`,
  leave: `${START}
forget(ARGV[1])`,
};

type SyncReply = [now: unknown, cursor: string, ...messages: string[]];

export function redisMembers(client: RedisClient, prefix: string): MemberStore {
  const keys = ['members', 'reports', 'messages'].map((name) => `${prefix}:${FORMAT}:{fleet}:${name}`);
  const runScript = defineScripts(client, FORMAT, SCRIPTS, keys.length, ['send']);
  const run = (script: keyof typeof SCRIPTS, ...args: ScriptArguments): Promise<unknown> =>
    runScript(script, ...keys, ...args);

  return {
    async sync(id, report = '', since = '') {
      const [now, cursor, ...messages] = (await run('sync', id, report, since)) as SyncReply;
      return { now: Number(now), cursor, messages };
    },
    async read(since) {
      const rows = (await run('read', since)) as [string, unknown, unknown, string][];
      return rows.map(([id, at, ageMs, report]) => ({
        id,
        reportedAt: Number(at),
        ageMs: Number(ageMs),
        report: report || undefined,
      }));
    },
    send: async (message, notAfter) => Number(await run('send', message, notAfter)) === 1,
    leave: (id) => run('leave', id),
  };
}
