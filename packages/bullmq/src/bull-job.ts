import type { Job, Queue } from 'bullmq';
import type { JobOutcome, JobRecord, StoredJob } from '../../durable/src/internal.js';
import { read } from '../../platform/src/internal.js';
import { SilentConnectionError } from '../../redis/src/internal.js';

export type BullJob = Job<StoredJob, JobOutcome>;

/** BullMQ refuses an id with a colon, and one that is a number. */
export const jobIdOf = (ticket: string): string => `t-${Buffer.from(ticket).toString('base64url')}`;

export const ticketOf = (jobId: string): string => String(Buffer.from(jobId.slice('t-'.length), 'base64url'));

export function recordOf(job: BullJob, queue: Queue<BullJob>): JobRecord {
  const jobId = job.id!;
  return {
    data: job.data,
    progress: read(job.progress, 'value'),
    outcome: job.returnvalue ?? undefined,
    changedAt: job.finishedOn ?? job.timestamp,
    // A worker that gave up on a write would leave finished work in doubt, so these outlast a silent connection.
    log: {
      append: (line) => despiteSilence(() => queue.addJobLog(jobId, line)),
      async readFrom(index) {
        const { logs, count } = await despiteSilence(() => queue.getJobLogs(jobId, index));
        return { lines: logs, length: count };
      },
    },
    wake: () => despiteSilence(() => job.promote()).catch(() => undefined),
    requeue: () => requeue(job),
    remove: () => job.remove(),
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

/** Sends a command again on the connection that replaces a silent one. Only for commands that may run twice. */
async function despiteSilence<Answer>(command: () => Promise<Answer>): Promise<Answer> {
  for (;;) {
    try {
      return await command();
    } catch (error) {
      if (!(error instanceof SilentConnectionError)) throw error;
    }
  }
}
