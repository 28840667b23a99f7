// What a group's parked jobs wait for. In each query, `$1` is the queue.
import { TOOL_GROUP_PREFIX } from '../../../durable/src/internal.js';
import { HOLDS_SLOT } from '../schema/job-groups.js';

const IN_ITS_GROUP = 'breakwater.job_states where queue = $1 and job_group = job.job_group';
const DEAD_HOLDERS = "breakwater.job_states where queue = $1 and state = 'dead' and is_ordered";

/** Gives a row if the job with the id `$2` has got a slot, or will when its group is next admitted. */
export const HAS_FREE_SLOT = `select from breakwater.job_states job where id = $2 and (state <> 'parked' or group_limit >
  (select count(*) from ${IN_ITS_GROUP} and ${HOLDS_SLOT}) +
  (select count(*) from (
    select from ${IN_ITS_GROUP} and state = 'parked' and (line_rank, turn) < (job.line_rank, job.turn)
    order by line_rank, turn limit job.group_limit
  ) ahead))`;

export const HAS_DEAD_HOLDER = `select from ${DEAD_HOLDERS} and job_group = $2`;

export const COUNT_PARKED = `with lines as (
    select job_group, count(*) as jobs, min(group_limit) as group_limit
    from breakwater.job_states where queue = $1 and state = 'parked' group by job_group
  ), counted as materialized (
    select jobs, starts_with(job_group, '${TOOL_GROUP_PREFIX}') as is_tool,
      job_group in (select job_group from ${DEAD_HOLDERS}) as is_blocked,
      case when job_group in (select job_group from breakwater.job_hints where queue = $1)
        then least(jobs, greatest(0, group_limit - (select count(*) from ${IN_ITS_GROUP} and ${HOLDS_SLOT})))
        else 0 end as free
    from lines job
  )
  select coalesce(sum(free), 0)::integer as worker,
    coalesce(sum(jobs - free) filter (where not is_tool and not is_blocked), 0)::integer as key,
    coalesce(sum(jobs - free) filter (where is_tool), 0)::integer as "limit",
    coalesce(sum(jobs - free) filter (where is_blocked), 0)::integer as "dead-letter"
  from counted`;
