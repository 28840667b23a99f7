import { Worker } from 'bullmq';
import { RequestScope, runInScope } from '../../../core/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';
import { type BullConnection, type BullJob, closeQuietly, QUEUE_NAME } from '../bullmq/bull-connection.js';
import type { AppServices } from '../jobs.js';
import type { StoredJob } from '../journal/stored-job.js';
import type { JobsSettings } from '../options/jobs.options.js';
import { Isolation } from './isolation.js';
import { JobLease } from './job-lease.js';
import { JobRun } from './job-run.js';
import { RunningCalls } from './running-calls.js';
import type { WorkerContext } from './worker-context.js';

/** How long aborted jobs get to note how they ended. */
const LAST_NOTES_MS = 3_000;
const CLEAN_EVERY_MS = 60_000;

/** Takes jobs from the queue, until it is told to drain. */
export class JobWorker implements WorkerContext {
  isStopping = false;
  readonly isolation = new Isolation();
  readonly runningCalls = new RunningCalls();
  private readonly worker: Worker<StoredJob, BullJob['returnvalue']>;
  private readonly cleaner: NodeJS.Timeout;
  private readonly leases = new Set<JobLease>();
  private drained: Promise<void> | undefined;

  constructor(
    readonly bull: BullConnection,
    readonly host: AppServices,
    readonly settings: JobsSettings,
    readonly onError: (error: unknown) => void,
  ) {
    const { concurrency, lockDuration, keepFinishedFor } = settings;
    this.worker = new Worker<StoredJob, BullJob['returnvalue']>(
      QUEUE_NAME,
      (job, token) => this.process(job, token!),
      {
        connection: bull.client,
        prefix: bull.prefix,
        concurrency,
        lockDuration,
        // A lease must know until when its lock holds, so it does the renewing.
        skipLockRenewal: true,
        stalledInterval: lockDuration,
        // BullMQ may always hand a stalled job back: the journal decides what may run again.
        maxStalledCount: Number.MAX_SAFE_INTEGER,
        runRetryDelay: 1_000,
        removeOnComplete: { age: Math.ceil(keepFinishedFor / 1_000) },
      },
    ).on('error', onError);

    // BullMQ removes old jobs only as new ones finish.
    const clean = (): unknown =>
      bull.client.status === 'ready' && bull.queue.clean(keepFinishedFor, 1_000, 'completed').catch(onError);
    this.cleaner = setInterval(clean, Math.min(keepFinishedFor, CLEAN_EVERY_MS)).unref();
  }

  /** An app that is closed twice drains only once. */
  stop(): Promise<void> {
    return (this.drained ??= this.drain());
  }

  /** Lets running calls finish, unless Redis is not there to hear of it. Then it aborts the rest. */
  private async drain(): Promise<void> {
    this.isStopping = true;
    clearInterval(this.cleaner);
    const closed = closeQuietly(this.worker, this.worker.close(this.bull.client.status !== 'ready'));
    await waitAtMost(this.settings.drainFor, closed);
    for (const lease of this.leases) lease.interrupt('shutdown');
    await waitAtMost(LAST_NOTES_MS, closed);
    for (const lease of this.leases) lease.release();
  }

  private async process(job: BullJob, token: string): Promise<BullJob['returnvalue']> {
    const { lockDuration } = this.settings;
    const lease = new JobLease(lockDuration, async () => (await job.extendLock(token, lockDuration)) === 1);
    const scope = Object.assign(new RequestScope(job.data?.requestId), { lease });
    this.leases.add(lease);
    try {
      return await runInScope(scope, () => new JobRun(this, job, lease).run(token));
    } finally {
      lease.release();
      this.leases.delete(lease);
    }
  }
}
