import { RequestScope, runInScope } from '../../../core/src/internal.js';
import { PendingWork } from '../../../platform/src/internal.js';
import type { Journal } from '../journal/journal.js';
import type { QueueConnection } from '../journal/queue-connection.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { AppServices } from '../steps/app-services.js';
import type { JobDefinition } from '../steps/job-definition.js';
import type { ClaimedJob, JobConsumer, RunResult } from '../store/job-store.js';
import type { StoredJob } from '../store/stored-job.js';
import { Isolation } from './isolation.js';
import { JobLease } from './job-lease.js';
import { JobRun } from './job-run.js';
import { Pacer } from './pacer.js';
import { hasLeftTenant } from './run-as-tenant.js';
import { RunningCalls } from './running-calls.js';

/** How long aborted jobs get to record how they ended. */
const AFTER_ABORT_MS = 3_000;

/** Runs the jobs that the store hands out, until it is stopped. */
export class JobWorker {
  isStopping = false;
  readonly isolation = new Isolation();
  readonly pacer = new Pacer();
  readonly runningCalls = new RunningCalls();
  private readonly consumer: JobConsumer;
  private readonly leases = new Set<JobLease>();
  private drained: Promise<void> | undefined;

  constructor(
    readonly connection: QueueConnection,
    readonly host: AppServices,
    readonly settings: JobsSettings,
    readonly definitions: ReadonlyMap<string, JobDefinition>,
  ) {
    this.consumer = connection.store.consume((job) => this.process(job));
  }

  /** If not, the step is left to the job's next run, which enters its tenant anew. */
  mayStartStepOf(job: StoredJob): boolean {
    return !this.isStopping && !hasLeftTenant(this.host, job);
  }

  /** An app that is closed twice drains only once. */
  stop(): Promise<void> {
    return (this.drained ??= this.drain());
  }

  /** Lets running jobs finish for a while, and then aborts the rest. */
  private async drain(): Promise<void> {
    this.isStopping = true;
    const running = new PendingWork();
    void running.add(this.consumer.stop());
    await running.drain(this.settings.drainFor);
    for (const lease of this.leases) lease.interrupt('shutdown');
    await running.drain(AFTER_ABORT_MS);
    for (const lease of this.leases) lease.release();
  }

  private async process(job: ClaimedJob): Promise<RunResult> {
    const lease = new JobLease(job, this.settings.lockDuration);
    const scope = Object.assign(new RequestScope(job.data?.requestId), { lease });
    this.leases.add(lease);
    try {
      return await runInScope(scope, () => this.run(job, lease));
    } finally {
      lease.release();
      this.leases.delete(lease);
    }
  }

  /** Ends the job, or puts it back until there is more to do. */
  private async run(job: ClaimedJob, lease: JobLease): Promise<RunResult> {
    const { onError } = this.connection;
    const { delay, maxDelay } = this.settings.retry;
    let journal: Journal | undefined;
    let wakeUps = 0;
    let wakeAt: number;
    try {
      journal = await this.connection.journalOf(job);
      wakeUps = journal.wakeUps;
      const ending = await new JobRun(job, journal, this, lease).advance();
      if ('state' in ending) return ending;
      wakeAt = ending.wakeAt;
    } catch (error) {
      // The queue failed, not the job.
      onError(error);
      wakeAt = Date.now() + delay;
    }

    // Never for longer than `maxDelay`, in case a callback's process died before it could wake the job.
    // If the lock is gone, the job is another worker's now.
    await job.delayUntil(Math.min(wakeAt, Date.now() + maxDelay)).catch(onError);
    // A callback or cancellation that came just now found the job running, and could not wake it.
    await journal?.catchUp().catch(onError);
    if (journal && journal.wakeUps !== wakeUps) await job.wake();
    return { state: 'delayed' };
  }
}
