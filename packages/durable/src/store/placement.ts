import { groupOf, type StoredJob } from './stored-job.js';

/** Priorities as numbers. The lowest runs first. */
export const RANKS = { critical: 1, normal: 2, background: 3 } as const;

export type Rank = (typeof RANKS)[keyof typeof RANKS];

/**
 * A job's place among the jobs that share its limit. Every store keeps these rules, each change in one atomic step:
 *
 * - A job needs one of its group's `limit` slots to be `ready` or `claimed`. Until then it is `parked` in the group's line.
 * - The line is served by `rank`, and then by arrival. A job that gets a slot joins the back of the ready jobs, so
 *   groups take turns.
 * - A job frees its slot when it finishes or is removed. Unless it `isOrdered`, it also does so when it is delayed or
 *   dies, and it joins the back of the line when it returns.
 * - A ready job inherits the priority of a job that must wait for its slot, unless that one `isOrdered`.
 */
export interface Group {
  /** Begins with `key-`, or with `tool-` for a limit on a whole tool. The rest is base64url. */
  readonly name: string;
  readonly limit: number;
  readonly isOrdered: boolean;
  readonly rank: Rank;
}

/** What a store must know of a job to decide when it runs. */
export interface Placement {
  readonly priority: Rank;
  readonly group: Group | undefined;
}

/**
 * The parked jobs, by what holds them: their key's limit, their tool's, or a dead job of their ordered key. Those under
 * `worker` have a free slot, and no consumer has looked at them yet.
 */
export type ParkedCounts = Readonly<Record<'worker' | 'key' | 'limit' | 'dead-letter', number>>;

export const TOOL_GROUP_PREFIX = 'tool-';

/** The largest number that every store can keep as an integer. */
const MAX_LIMIT = 2 ** 31 - 1;

export function placementOf(job: StoredJob): Placement {
  // A job that another program or a later release has stored may have any data, or none.
  const priority = RANKS[job?.priority ?? 'normal'] ?? RANKS.normal;
  if (typeof job?.limit !== 'number') return { priority, group: undefined };
  const isOrdered = job.ordered === true;
  return {
    priority,
    group: {
      name: `${job.key === undefined ? TOOL_GROUP_PREFIX : 'key-'}${groupOf(job)}`,
      limit: Math.min(job.limit, MAX_LIMIT),
      isOrdered,
      // No priority lets an ordered job pass the ones before it.
      rank: isOrdered ? RANKS.normal : priority,
    },
  };
}
