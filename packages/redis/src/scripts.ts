// Each script is atomic, uses Redis's clock, and touches one key, which is all that a cluster asks.

export const CLOCK = `
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
`;

/**
 * A sorted set of start times. A call that costs more than 1 has "+" and the surplus after its id, and the member
 * "surplus" has the sum of those as a negative score. ARGV: limit, per, burst, cost, the cost ahead, the call's id.
 */
const slidingWindow = `${CLOCK}
local key, limit, per, cost = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[4])
local function surplusOf(id) return tonumber(id:match('%+(%d+)$') or 0) end
local function callAt(rank) return redis.call('ZRANGE', key, rank, rank, 'WITHSCORES') end
local surplus = -tonumber(redis.call('ZSCORE', key, 'surplus') or 0)
if surplus > 0 then
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key, 0, now - per)) do surplus = surplus - surplusOf(id) end
end
redis.call('ZREMRANGEBYSCORE', key, '-inf', now - per)
surplus = math.max(0, surplus)
local calls = redis.call('ZCARD', key)
local used, wanted, reply = calls + surplus, cost + ARGV[5]

if used + wanted > limit then
  local fullWindows = math.ceil(wanted / limit) - 1
  local excess, wait = used + wanted - (fullWindows + 1) * limit, fullWindows * per
  if excess > 0 and calls > 0 then
    local rank = excess - 1
    if surplus > 0 then
      rank = -1
      while excess > 0 and rank + 1 < calls do
        rank = rank + 1
        excess = excess - 1 - surplusOf(callAt(rank)[1])
      end
    end
    wait = wait + callAt(rank)[2] + per - now
  end
  wait = math.max(1, math.ceil(wait))
  reply = {0, wait, 0, wait}
else
  redis.call('ZADD', key, now, ARGV[6])
  redis.call('PEXPIRE', key, math.ceil(callAt(-1)[2] + per - now) + 1)
  surplus = surplus + cost - 1
  reply = {1, 0, limit - used - cost, math.floor(callAt(0)[2] + per - now)}
end
if surplus > 0 and redis.call('EXISTS', key) == 1 then redis.call('ZADD', key, -surplus, 'surplus') end
return reply
`;

/** ARGV: cost, the call's id. */
const slidingWindowGiveBack = `
if redis.call('ZREM', KEYS[1], ARGV[2]) == 1 and redis.call('ZSCORE', KEYS[1], 'surplus') then
  if tonumber(redis.call('ZINCRBY', KEYS[1], ARGV[1] - 1, 'surplus')) >= 0 then redis.call('ZREM', KEYS[1], 'surplus') end
end
return 0
`;

/** A hash of the tokens and when they were counted. ARGV as for the window. */
const tokenBucket = `${CLOCK}
local key, msPerToken, burst, cost = KEYS[1], ARGV[2] / ARGV[1], tonumber(ARGV[3]), tonumber(ARGV[4])
local stored = redis.call('HMGET', key, 'tokens', 'at')
local tokens = burst
if stored[1] then tokens = math.min(burst, stored[1] + math.max(0, now - stored[2]) / msPerToken) end
local wait = math.ceil((cost + ARGV[5] - 1e-9 - tokens) * msPerToken)
if wait > 0 then return {0, wait, 0, wait} end

tokens = tokens - cost
redis.call('HSET', key, 'tokens', tokens, 'at', now)
redis.call('PEXPIRE', key, math.ceil((burst - tokens) * msPerToken) + 1)
local remaining = math.max(0, math.floor(tokens + 1e-9))
return {1, 0, remaining, math.floor((remaining + 1 - tokens) * msPerToken)}
`;

const tokenBucketGiveBack = `
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HINCRBYFLOAT', KEYS[1], 'tokens', ARGV[1]) end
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
