// Each script is atomic, uses Redis's clock, and touches one key, which is all that a cluster asks.

const CLOCK = `
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
`;

/** A sorted set of start times. ARGV: limit, per, burst, longest wait, the call's id. */
const slidingWindow = `${CLOCK}
local key, limit, per, maxWait = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[4])
local function startAt(rank) return tonumber(redis.call('ZRANGE', key, rank, rank, 'WITHSCORES')[2]) end

redis.call('ZREMRANGEBYSCORE', key, '-inf', now - per)
local used = redis.call('ZCARD', key)
local start = now
if used >= limit then start = math.max(now, startAt(-1), startAt(-limit) + per) end
local wait = math.ceil(start - now)
if wait > maxWait then return {0, wait, 0, wait} end

redis.call('ZADD', key, start, ARGV[5])
redis.call('PEXPIRE', key, math.ceil(startAt(-1) + per - now) + 1)
return {1, wait, math.max(0, limit - used - 1), math.floor(startAt(0) + per - now)}
`;

/** ARGV: burst, the call's id. */
const slidingWindowGiveBack = `return redis.call('ZREM', KEYS[1], ARGV[2])`;

/** A hash of the tokens and when they were counted. ARGV as for the window. */
const tokenBucket = `${CLOCK}
local key, msPerToken, burst, maxWait = KEYS[1], ARGV[2] / ARGV[1], tonumber(ARGV[3]), tonumber(ARGV[4])
local stored = redis.call('HMGET', key, 'tokens', 'at')
local tokens = burst
if stored[1] then tokens = math.min(burst, stored[1] + math.max(0, now - stored[2]) / msPerToken) end
local wait = math.ceil(math.max(0, (1 - 1e-9 - tokens) * msPerToken))
if wait > maxWait then return {0, wait, 0, wait} end

tokens = tokens - 1
redis.call('HSET', key, 'tokens', tokens, 'at', now)
redis.call('PEXPIRE', key, math.ceil((burst - tokens) * msPerToken) + 1)
local remaining = math.max(0, math.floor(tokens + 1e-9))
return {1, wait, remaining, math.floor((remaining + 1 - tokens) * msPerToken)}
`;

const tokenBucketGiveBack = `
local tokens = tonumber(redis.call('HGET', KEYS[1], 'tokens'))
if tokens and tokens >= -1e-9 then redis.call('HSET', KEYS[1], 'tokens', math.min(tonumber(ARGV[1]), tokens + 1)) end
return 0
`;

const DAY_MS = 86_400_000;
const MAX_NOTICES = 1_001;

/** A hash from a circuit's key to "change until id". ARGV: key, change, remaining time, id. */
const announce = `${CLOCK}
local hash, key, change = KEYS[1], ARGV[1], ARGV[2]
local function isForced(field) return (redis.call('HGET', hash, field) or ''):sub(1, 6) == 'forced' end

if change == 'open' and (isForced(key) or isForced('')) then return 0 end
if key == '' and change ~= 'open' then redis.call('DEL', hash) end
if key ~= '' and redis.call('HEXISTS', hash, key) == 0 and redis.call('HLEN', hash) >= ${MAX_NOTICES} then return 0 end
redis.call('HSET', hash, key, string.format('%s %.0f %s', change, now + ARGV[3], ARGV[4]))
redis.call('PEXPIRE', hash, ${DAY_MS})
return 1
`;

/** Reading keeps a notice alive, so a forced circuit stays forced while any process is running. */
const notices = `${CLOCK}
local hash, found = KEYS[1], {}
local fields = redis.call('HGETALL', hash)
for index = 1, #fields, 2 do
  local key = fields[index]
  local change, ends, id = fields[index + 1]:match('^(%a+) (%d+) (.+)$')
  local remaining = math.floor(ends - now)
  if key ~= '' and change ~= 'forced' and remaining < -60000 then redis.call('HDEL', hash, key)
  else found[#found + 1] = {key, change, math.max(0, remaining), id} end
end
if #found > 0 and redis.call('PTTL', hash) < ${DAY_MS / 2} then redis.call('PEXPIRE', hash, ${DAY_MS}) end
return found
`;

export const SCRIPTS = {
  'sliding-window': slidingWindow,
  'sliding-window:give-back': slidingWindowGiveBack,
  'token-bucket': tokenBucket,
  'token-bucket:give-back': tokenBucketGiveBack,
  announce,
  notices,
} as const;
