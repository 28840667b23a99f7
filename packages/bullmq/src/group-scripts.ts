// Limits per key, as scripts on BullMQ's own keys. Beside those, under the queue's prefix:
//   groups             the names of the groups in which a slot is held, for the sweeper
//   groups:NAME:slots  the jobs that hold a slot, scored by priority
//   groups:NAME:line   the parked jobs, scored by rank and arrival
// A parked job is also in BullMQ's `waiting-children`, from which no worker takes a job and none can be promoted. Its
// score there is 0 under a tool's limit and 1 under a key's. A job's hash has the fields `group`, `limit` and `ordered`.
// Each script may run twice.
import { TOOL_GROUP_PREFIX } from '../../durable/src/internal.js';
import { ADD_READY, READY_JOBS, STORING } from './job-scripts.js';

const BASICS = `${READY_JOBS}
local parked = prefix .. 'waiting-children'
local function slotsOf(group) return prefix .. 'groups:' .. group .. ':slots' end
local function lineOf(group) return prefix .. 'groups:' .. group .. ':line' end
local function isIn(state, id) return call('ZSCORE', prefix .. state, id) end
local function isLocked(id, token) return call('GET', prefix .. id .. ':lock') == token end

local function takeSlot(id, group, priority)
  call('ZADD', slotsOf(group), priority, id)
  call('SADD', prefix .. 'groups', group)
end

local function admit(group)
  local line, held = lineOf(group), call('ZCARD', slotsOf(group))
  while true do
    local id = call('ZRANGE', line, 0, 0)[1]
    if not id then break end
    local itsGroup, limit, priority = unpack(call('HMGET', prefix .. id, 'group', 'limit', 'priority'))
    -- A job that was removed from outside only leaves the line.
    local isThere = itsGroup == group
    if isThere and held >= tonumber(limit) then return end
    call('ZREM', line, id)
    if isThere and call('ZREM', parked, id) == 1 then
      takeSlot(id, group, priority)
      makeReady(id, priority)
      held = held + 1
    end
  end
  if held == 0 then call('SREM', prefix .. 'groups', group) end
end
`;

/** ARGV: the job's id, its group, limit, whether it is ordered, its rank and its priority. */
const JOINING = `${BASICS}
local id, group, limit, ordered, rank, priority = unpack(ARGV)

local function hasRoom()
  return call('ZCARD', slotsOf(group)) < tonumber(limit) and call('EXISTS', lineOf(group)) == 0
end

local function park()
  call('ZADD', parked, string.find(group, '${TOOL_GROUP_PREFIX}', 1, true) == 1 and 0 or 1, id)
  call('ZADD', lineOf(group), rank * 2^48 + call('INCR', prefix .. 'id'), id)
  admit(group)
  if ordered == '1' then return end
  local lower = call('ZRANGEBYSCORE', slotsOf(group), '(' .. priority, '+inf')
  if #lower == 0 or not isIn('waiting-children', id) then return end
  for _, holder in ipairs(lower) do
    call('ZADD', slotsOf(group), priority, holder)
    call('ZADD', prioritized, 'XX', backOf(priority), holder)
  end
end
`;

/** Stores a job, ready or parked. More ARGV: its name, data and time. */
const ADD = `${JOINING}${STORING}
if not store(id, priority, ARGV[7], ARGV[8], ARGV[9], 'group', group, 'limit', limit, 'ordered', ordered) then return end
if not hasRoom() then return park() end
takeSlot(id, group, priority)
makeReady(id, priority)`;

/** Returns 1 if a claimed job has a slot or gets one, and otherwise parks it. More ARGV: its lock's token and duration. */
const ENTER = `${JOINING}
if not isLocked(id, ARGV[7]) then return 0 end
call('PEXPIRE', prefix .. id .. ':lock', ARGV[8])
if call('ZSCORE', slotsOf(group), id) then return 1 end
call('HSET', prefix .. id, 'group', group, 'limit', limit, 'ordered', ordered)
if hasRoom() then
  takeSlot(id, group, priority)
  return 1
end
call('DEL', prefix .. id .. ':lock')
call('LREM', prefix .. 'active', -1, id)
park()
return 0`;

const LEAVING = `${BASICS}
local function needsNoSlot(id, group)
  local itsGroup, ordered = unpack(call('HMGET', prefix .. id, 'group', 'ordered'))
  if itsGroup ~= group or isIn('completed', id) or isIn('waiting-children', id) then return true end
  return ordered ~= '1' and (isIn('failed', id) or isIn('delayed', id))
end
`;

/** Frees a slot for the worker that holds the job, or if the job needs none. ARGV: its id, its group, the lock's token. */
const LEAVE = `${LEAVING}
local id, group, token = unpack(ARGV)
if (isLocked(id, token) or needsNoSlot(id, group)) and call('ZREM', slotsOf(group), id) == 1 then admit(group) end`;

/** Deletes a job only if it is dead, which BullMQ's own `remove` does not check, and frees its slot. ARGV: its id. */
const REMOVE_DEAD = `${BASICS}
local id = ARGV[1]
if call('ZREM', prefix .. 'failed', id) == 0 then return end
local group = call('HGET', prefix .. id, 'group')
call('DEL', prefix .. id, prefix .. id .. ':logs')
if group and call('ZREM', slotsOf(group), id) == 1 then admit(group) end`;

/** Completes a job as BullMQ does, but only if it is parked. ARGV: its id, its outcome and the time. */
const FINISH_PARKED = `${BASICS}
local id, outcome, time = unpack(ARGV)
if call('ZREM', parked, id) == 0 then return end
call('ZADD', prefix .. 'completed', time, id)
call('HSET', prefix .. id, 'returnvalue', outcome, 'finishedOn', time)
local group = call('HGET', prefix .. id, 'group')
call('ZREM', lineOf(group), id)
admit(group)`;

/** Frees the slots of jobs that need none. ARGV: the groups. */
const SWEEP = `${LEAVING}
for _, group in ipairs(ARGV) do
  for _, id in ipairs(call('ZRANGE', slotsOf(group), 0, -1)) do
    if needsNoSlot(id, group) then call('ZREM', slotsOf(group), id) end
  end
  admit(group)
end`;

/** ARGV: the group. */
const HAS_DEAD_HOLDER = `${BASICS}
local id = call('ZRANGE', slotsOf(ARGV[1]), 0, 0)[1]
return id and isIn('failed', id) and 1 or 0`;

/** Returns the jobs that are parked under a key, under a tool, and behind a dead job. ARGV: how many dead jobs to read. */
const COUNT = `${BASICS}
local blocked = 0
for _, id in ipairs(call('ZRANGE', prefix .. 'failed', 0, ARGV[1] - 1)) do
  local group, ordered = unpack(call('HMGET', prefix .. id, 'group', 'ordered'))
  if ordered == '1' and call('ZSCORE', slotsOf(group), id) then blocked = blocked + call('ZCARD', lineOf(group)) end
end
return { call('ZCOUNT', parked, 1, 1) - blocked, call('ZCOUNT', parked, 0, 0), blocked }`;

export const GROUP_SCRIPTS = {
  breakwaterAdd: ADD,
  breakwaterAddReady: ADD_READY,
  breakwaterEnter: ENTER,
  breakwaterLeave: LEAVE,
  breakwaterRemoveDead: REMOVE_DEAD,
  breakwaterFinishParked: FINISH_PARKED,
  breakwaterSweep: SWEEP,
  breakwaterHasDeadHolder: HAS_DEAD_HOLDER,
  breakwaterCount: COUNT,
} as const;
