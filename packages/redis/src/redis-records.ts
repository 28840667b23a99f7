// Each script is atomic, and uses Redis's clock. KEYS are a record and its user's index, which share a hash tag.
import type { RecordId, RecordStore } from '../../core/src/index.js';
import type { ScriptArguments } from './connection/script-runner.js';
import { type InfoClient, whyItForgets } from './durability.js';
import { defineScripts, type RedisClient } from './redis-client.js';
import { CLOCK } from './scripts.js';

/** The layout of the keys. Processes that differ in it would not see each other's records, and so run work twice. */
const FORMAT = 'r1';

/**
 * The fields of a record. Version 2 adds `version`, `caller`, `content` and `claimant`, and keeps the meaning of
 * the others, so that a process which knows only version 1 can share the records during a deploy.
 */
const VERSION = 2;

// `holder` is deleted by the first claim that finds the lease run out. `claimant` stays, and may still answer.
const READ = `${CLOCK}
local record, index = KEYS[1], KEYS[2]
local fingerprint, holder, leaseEnd, answer, version, caller, content, claimant = unpack(redis.call('HMGET', record,
  'fingerprint', 'holder', 'leaseEnd', 'answer', 'version', 'caller', 'content', 'claimant'))
local isLeased = holder and tonumber(leaseEnd) >= now
local isMine = (holder or claimant) == ARGV[1]
local function forget() redis.call('ZREM', index, record) return redis.call('DEL', record) end
`;

// A Redis that is full refuses a script only at its first write, and only if that write needs memory. So `claim`
// begins with HSET, to be refused before any work, and `renew` and `end` with PEXPIRE, so that begun work is recorded.
const SCRIPTS = {
  // ARGV: holder, lease, keep, fingerprint, the bound or 0 for none, may take over, caller, content.
  claim: `${READ}
local lease, keep, bound = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[5])
if fingerprint then
  if version and caller ~= ARGV[7] then return { 'other-caller' } end
  if version and content ~= ARGV[8] or not version and fingerprint ~= ARGV[4] then return { 'reused' } end
  if answer then return { 'done', answer } end
  -- The client sends a command again whose answer it has lost.
  if holder == ARGV[1] then return { 'claimed' } end
  if isLeased then return { 'running' } end
  if ARGV[6] ~= 'true' then return { redis.call('HDEL', record, 'holder') == 1 and 'abandoned' or 'unknown' } end
elseif bound > 0 and redis.call('ZCOUNT', index, now, '+inf') >= bound then
  return { 'full' }
end
local lifetime = math.max(keep, lease)
redis.call('HSET', record, 'version', ${VERSION}, 'fingerprint', ARGV[4], 'caller', ARGV[7], 'content', ARGV[8],
  'holder', ARGV[1], 'claimant', ARGV[1], 'leaseEnd', now + lease)
redis.call('PEXPIRE', record, lifetime)
if bound > 0 then
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now - 1)
  redis.call('ZADD', index, now + lifetime, record)
  redis.call('PEXPIRE', index, math.max(lifetime, redis.call('PTTL', index)))
end
return { 'claimed' }`,
  // ARGV: holder, lease, keep.
  renew: `${READ}
if not isMine or answer then return 0 end
redis.call('PEXPIRE', record, math.max(tonumber(ARGV[2]), tonumber(ARGV[3])))
redis.call('HSET', record, 'holder', ARGV[1], 'leaseEnd', now + ARGV[2])
return 1`,
  // ARGV: holder, keep, and the answer if there is one.
  end: `${READ}
if not isMine then return 0 end
if answer then return answer == ARGV[3] and 1 or 0 end
if not ARGV[3] then return forget() end
redis.call('PEXPIRE', record, ARGV[2])
redis.call('HSET', record, 'answer', ARGV[3])
redis.call('ZADD', index, 'XX', now + ARGV[2], record)
return 1`,
  find: `${READ}
if answer then return { 'done', answer } end
return fingerprint and { isLeased and 'running' or 'unknown' } or {}`,
  remove: `${READ}
return forget()`,
};

export function redisRecords(client: RedisClient, prefix: string): RecordStore {
  const runScript = defineScripts(client, FORMAT, SCRIPTS, 2);

  const run = (script: keyof typeof SCRIPTS, { user, key }: RecordId, ...args: ScriptArguments) => {
    const index = `${prefix}:${FORMAT}:idempotency:{${user ?? key}}`;
    return runScript(script, `${index}:${key}`, index, ...args);
  };
  const stateIn = <State>(reply: unknown): State => {
    const [state, answer] = reply as string[];
    return (state && { state, ...(answer !== undefined && { answer }) }) as State;
  };

  return {
    whyItForgets: () => whyItForgets(client as RedisClient & InfoClient, { keysExpire: true }),
    async claim(claim) {
      const { holder, leaseMs, keepMs, fingerprint, caller, content, user, maxPerUser, mayTakeOver } = claim;
      const bound = user === undefined ? 0 : maxPerUser;
      const args = [holder, leaseMs, keepMs, fingerprint, bound, String(mayTakeOver), caller, content];
      return stateIn(await run('claim', claim, ...args));
    },
    renew: async (claim) => (await run('renew', claim, claim.holder, claim.leaseMs, claim.keepMs)) === 1,
    end: async (claim, answer) =>
      (await run('end', claim, claim.holder, claim.keepMs, ...(answer === undefined ? [] : [answer]))) === 1,
    find: async (id) => stateIn(await run('find', id)),
    remove: async (id) => (await run('remove', id)) === 1,
  };
}
