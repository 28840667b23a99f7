import type { Job } from 'bullmq';
import type { JobLog, JobOutcome, JobRecord, StoredJob } from '../../durable/src/internal.js';
import { read } from '../../platform/src/internal.js';
import { despiteSilence } from './bull-log.js';

export type BullJob = Job<StoredJob, JobOutcome>;

/** BullMQ refuses an id with a colon, and one that is a number. */
export const jobIdOf = (ticket: string): string => `t-${Buffer.from(ticket).toString('base64url')}`;

export const ticketOf = (jobId: string): string => String(Buffer.from(jobId.slice('t-'.length), 'base64url'));

export function recordOf(
  job: BullJob,
  log: JobLog,
  inGroup: Pick<JobRecord, 'remove' | 'finishParked'>,
): JobRecord {
  return {
    data: job.data,
    progress: read(job.progress, 'value'),
    outcome: job.returnvalue ?? undefined,
    changedAt: job.finishedOn ?? job.timestamp,
    log,
    wake: () => despiteSilence(() => job.promote()).catch(() => undefined),
    requeue: () => requeue(job),
    ...inGroup,
  };
}

async function requeue(job: BullJob): Promise<boolean> {
  if (!(await job.isFailed())) return false;
  try {
    await job.retry('failed');
    return true;
  } catch (error) {
    if (await job.isFailed()) throw error;
    // Another process got there first.
    return false;
  }
}
