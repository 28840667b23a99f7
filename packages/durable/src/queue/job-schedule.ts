import { types } from 'node:util';
import type * as z from 'zod/mini';
import { ConfigurationError } from '../../../errors/src/index.js';
import {
  duration,
  option,
  positiveDuration,
  type PriorityLevel,
  prioritySchema,
} from '../../../options/src/internal.js';
import { type Duration, readText } from '../../../platform/src/internal.js';
import type { StoredJob } from '../store/stored-job.js';

/** When a submitted job runs. */
export interface ScheduleOptions {
  /** The job starts no sooner than this long from now. Default: at once. */
  readonly delay?: Duration;
  /** The job starts no sooner than this time. A time in the past is now. */
  readonly at?: Date;
  /** Default: the tool's `queue.priority`, or `'normal'`. */
  readonly priority?: PriorityLevel;
}

/** A later time is surely a mistake, such as a wrong unit, and not every store could keep it. */
const MAX_AHEAD_MS = 3_653 * 86_400_000;

export const scheduleShape = {
  delay: duration,
  at: option('use a valid Date', (input) =>
    types.isDate(input) && !Number.isNaN(input.getTime()) ? input.getTime() : undefined,
  ),
  priority: prioritySchema,
};

export const planScheduleShape = { ...scheduleShape, deadline: positiveDuration };

type Schedule = Partial<z.output<z.ZodMiniObject<typeof planScheduleShape>>>;

/** Elsewhere blank text counts as unset, which here would run a job too early or too late. */
export function refuseBlankTimes(options: object, place: string): void {
  for (const option of ['delay', 'at', 'deadline'])
    if (readText(options, option)?.trim() === '')
      throw new ConfigurationError(`${place}: ${option} is empty text; give a value, or leave it out.`);
}

/** The fields that these options give to a job that is submitted now. */
export function scheduleFieldsOf(
  { delay, at, priority, deadline }: Schedule,
  place: string,
): Pick<StoredJob, 'startAt' | 'priority' | 'deadline'> {
  if (delay !== undefined && at !== undefined)
    throw new ConfigurationError(`${place}: delay and at both say when the job starts; keep one.`);
  const now = Date.now();
  const start = Math.max(now, at ?? Math.ceil(now + (delay ?? 0)));
  for (const [option, ms] of Object.entries({ [at === undefined ? 'delay' : 'at']: start - now, deadline }))
    if (ms !== undefined && ms > MAX_AHEAD_MS)
      throw new ConfigurationError(`${place}: ${option} is more than 10 years away; check its unit.`);
  return {
    startAt: start > now ? start : undefined,
    priority: priority === 'normal' ? undefined : priority,
    deadline: deadline === undefined ? undefined : Math.ceil(start + deadline),
  };
}
