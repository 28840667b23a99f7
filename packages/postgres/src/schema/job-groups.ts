// Limits per key. A job of a group is stored parked, beside a hint. Neither takes a lock, so the app's transaction
// holds up nobody. A worker then admits the group's jobs, under a lock for which no other worker waits.
import { RANKS } from '../../../durable/src/internal.js';

/** The jobs that hold one of their group's slots. */
export const HOLDS_SLOT =
  "job_group is not null and (state in ('ready', 'claimed') or is_ordered and state in ('delayed', 'dead'))";
/** The state of a job that returns from a delay or from the dead. */
export const RETURNING_STATE = "case when job_group is null or is_ordered then 'ready' else 'parked' end";

/** An advisory lock takes room in a table that all sessions share. */
const GROUPS_AT_ONCE = 100;
const HINTS_AT_ONCE = 5_000;

export const JOB_GROUPS = `
create index job_states_slots on breakwater.job_states (queue, job_group) where ${HOLDS_SLOT};
create index job_states_lines on breakwater.job_states (queue, job_group, line_rank, turn) where state = 'parked';

-- Each row says that a group may have a job to admit. It has the turn of the job whose arrival it tells of, if any.
create table breakwater.job_hints (
  id bigint generated always as identity,
  turn bigint,
  priority smallint not null default ${RANKS.critical},
  queue text collate "C" not null,
  job_group text collate "C" not null,
  primary key (queue, priority, id)
) with (autovacuum_vacuum_scale_factor = 0.02);

-- Gives a group's free slots to the first jobs in its line. Returns false, and leaves a hint, if another worker has the group.
-- A job that has arrived since in_turn was not waiting for a slot, only for us, so it keeps its place among the ready jobs.
create function breakwater.admit_group(in_queue text, in_group text, in_turn bigint) returns boolean language plpgsql as $$
declare
  head record;
  holders bigint[];
begin
  if not pg_try_advisory_xact_lock(hashtextextended(in_queue || ' ' || in_group, 0)) then
    insert into breakwater.job_hints (queue, job_group, turn) values (in_queue, in_group, in_turn);
    return false;
  end if;

  for head in
    select id, turn, priority, group_limit, is_ordered from breakwater.job_states
    where queue = in_queue and job_group = in_group and state = 'parked' order by line_rank, turn
  loop
    if holders is null then
      holders := array(
        select id from breakwater.job_states where queue = in_queue and job_group = in_group and ${HOLDS_SLOT}
      );
      if cardinality(holders) >= head.group_limit and not head.is_ordered and head.priority < ${RANKS.background} then
        update breakwater.job_states set priority = head.priority, turn = default where id = any (array(
          select id from breakwater.job_states
          where id = any (holders) and priority > head.priority and claim is null for update skip locked
        ));
      end if;
    end if;
    exit when cardinality(holders) >= head.group_limit;
    if head.turn >= in_turn then
      update breakwater.job_states set state = 'ready' where id = head.id;
    else
      update breakwater.job_states set state = 'ready', turn = default where id = head.id;
    end if;
    holders := holders || head.id;
  end loop;
  return true;
end $$;

-- Admits jobs in these groups, and in those with the first hints. Returns false if it has left some for later.
-- Only exchange_jobs calls it, whose planner settings it needs.
create function breakwater.admit_jobs(in_queue text, in_groups text[]) returns boolean language plpgsql as $$
declare
  hint record;
  taken tid[] := '{}';
  hinted text[] := '{}';
  turns bigint[] := '{}';
  place integer;
  next_group text;
  is_done boolean := true;
begin
  for hint in
    select ctid, job_group, turn from breakwater.job_hints where queue = in_queue order by priority, id for update skip locked
  loop
    taken := taken || hint.ctid;
    place := coalesce(array_position(hinted, hint.job_group), cardinality(hinted) + 1);
    hinted[place] := hint.job_group;
    turns[place] := least(turns[place], hint.turn);
    is_done := cardinality(hinted) < ${GROUPS_AT_ONCE} and cardinality(taken) < ${HINTS_AT_ONCE};
    exit when not is_done;
  end loop;
  if found then delete from breakwater.job_hints where ctid = any (taken); end if;

  foreach next_group in array in_groups loop
    if next_group <> all (hinted) then hinted := hinted || next_group; end if;
  end loop;
  for number in 1 .. cardinality(hinted) loop
    is_done := breakwater.admit_group(in_queue, hinted[number], turns[number]) and is_done;
  end loop;
  return is_done;
end $$;
`;
