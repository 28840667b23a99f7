// Stores jobs in BullMQ's own keys and format, without the cost of its general script and of a `Job` object.

/** KEYS: the queue's prefix, which routes the script in a cluster. */
export const READY_JOBS = `
local call, prefix = redis.call, KEYS[1]
local prioritized = prefix .. 'prioritized'
-- BullMQ's score for the back of a priority's ready jobs.
local function backOf(priority) return priority * 2^32 + call('INCR', prefix .. 'pc') % 2^32 end

local function makeReady(id, priority)
  call('ZADD', prioritized, backOf(priority), id)
  call('ZADD', prefix .. 'marker', '0', '0')
end
`;

/** `store` returns false if the job is already there. An id needs no escaping, since it is base64url. */
export const STORING = `
local function store(id, priority, name, data, time, ...)
  if call('EXISTS', prefix .. id) == 1 then return false end
  local options = '{"attempts":0,"jobId":"' .. id .. '","priority":' .. priority .. '}'
  call('HSET', prefix .. id, 'name', name, 'data', data, 'opts', options, 'timestamp', time,
    'delay', '0', 'priority', priority, ...)
  return true
end
`;

/** Stores a ready job that has no group, with the events of BullMQ's `add`. ARGV: its id, priority, name, data and time. */
export const ADD_READY = `${READY_JOBS}${STORING}
local id, priority, name = unpack(ARGV)
local events, maxEvents = prefix .. 'events', call('HGET', prefix .. 'meta', 'opts.maxLenEvents') or '10000'
local isNew = store(unpack(ARGV))
if isNew then
  makeReady(id, priority)
  call('XADD', events, '*', 'event', 'added', 'jobId', id, 'name', name)
end
call('XADD', events, 'MAXLEN', '~', maxEvents, '*', 'event', isNew and 'waiting' or 'duplicated', 'jobId', id)`;
