import { DelayedError, UnrecoverableError, Worker } from 'bullmq';
import { ProgrammingException } from '../../core/src/index.js';
import { type AppEvent, runInScope, waitAtMost } from '../../core/src/internal.js';
import { type JobHost, RequestScope } from '../../nest/src/internal.js';
import { JobBoard, type JobEnding, type Performer, WAITING } from '../../tools/src/internal.js';
import { type BullJob, type BullQueue, QUEUE_NAME } from './bull-queue.js';
import { DurablePerformer } from './durable-performer.js';
import type { JobsSettings } from './jobs.options.js';
import type { Journal } from './journal.js';
import { storeFailure } from './stored-failure.js';
import { FORMAT, type StoredJob, unbox } from './stored-job.js';

/** An attempt's default timeout, and a moment to note how it ended. */
const DRAIN_MS = 35_000;
const CLEAN_EVERY_MS = 60_000;

/** Takes jobs from the queue and runs them. */
export class JobWorker {
  private readonly worker: Worker<StoredJob, BullJob['returnvalue']>;
  private readonly cleaner: NodeJS.Timeout;
  private isStopping = false;

  constructor(
    private readonly bull: BullQueue,
    private readonly host: JobHost,
    private readonly settings: JobsSettings,
    private readonly onError: (error: unknown) => void,
  ) {
    const { prefix, concurrency, lockDuration, keepFinishedFor } = settings;
    this.worker = new Worker<StoredJob, BullJob['returnvalue']>(
      QUEUE_NAME,
      (job, token, lockLost) =>
        runInScope(new RequestScope(job.data?.requestId), () => this.process(job, token, lockLost)),
      {
        connection: bull.client,
        prefix,
        concurrency,
        lockDuration,
        stalledInterval: lockDuration,
        // BullMQ may always hand a stalled job back: the journal decides what may run again.
        maxStalledCount: Number.MAX_SAFE_INTEGER,
        runRetryDelay: 1_000,
        removeOnComplete: { age: Math.ceil(keepFinishedFor / 1_000) },
      },
    );
    this.worker
      .on('error', onError)
      .on('lockRenewalFailed', (jobIds) => jobIds.forEach((id) => this.worker.cancelJob(id)));

    // BullMQ removes old jobs only as new ones finish.
    const clean = (): unknown =>
      bull.client.status === 'ready' && bull.queue.clean(keepFinishedFor, 1_000, 'completed').catch(onError);
    this.cleaner = setInterval(clean, Math.min(keepFinishedFor, CLEAN_EVERY_MS)).unref();
  }

  /** Lets running calls finish, unless Redis is not there to hear of it. */
  async stop(): Promise<void> {
    this.isStopping = true;
    clearInterval(this.cleaner);
    const isAway = this.bull.client.status !== 'ready';
    await waitAtMost(DRAIN_MS, this.worker.close(isAway));
  }

  private async process(
    job: BullJob,
    token: string | undefined,
    lockLost: AbortSignal | undefined,
  ): Promise<BullJob['returnvalue']> {
    const { host, settings } = this;
    const mustStop = (): boolean => lockLost?.aborted === true || this.isStopping;
    let wakeAt = Date.now() + settings.retry.delay;
    let journal: Journal | undefined;
    try {
      journal = await this.bull.journal(job.id!);
      const performer = new DurablePerformer(job.data, journal, host, settings, mustStop);
      const ending = await this.runTarget(job.data, performer);
      if (ending !== WAITING)
        return ending.death
          ? await this.bury(job.data, journal, ending.death.error, ending.result)
          : { result: ending.result };
      // Never for longer than this, in case a callback's process died before it could wake the job.
      wakeAt = Math.min(performer.wakeAt, Date.now() + settings.retry.maxDelay);
    } catch (error) {
      if (error instanceof UnrecoverableError) throw error;
      // The queue failed, not the job.
      this.onError(error);
    }

    // If the lock is gone, the job is another worker's now.
    await job.moveToDelayed(wakeAt, token).catch(this.onError);
    // A callback that came just now found the job running, and could not wake it.
    if (await journal?.catchUp().catch(this.onError)) await this.bull.wake(job);
    throw new DelayedError();
  }

  private runTarget(data: StoredJob, performer: Performer): Promise<JobEnding> {
    const target =
      data?.format === FORMAT ? this.host.runtime.stateOf(JobBoard).find(data.kind, data.name) : undefined;
    if (target) return target(unbox(data.args), performer);
    const problem =
      data?.format === FORMAT
        ? `This app has no ${data.kind} named ${data.name}`
        : `This release cannot read a job of format ${data?.format}`;
    return Promise.resolve({
      result: undefined,
      death: { error: new ProgrammingException(`${problem}; deploy one that can run it, then replay it.`) },
    });
  }

  private async bury(
    { name, ticket, requestId }: StoredJob,
    journal: Journal,
    error: unknown,
    result: unknown,
  ): Promise<never> {
    const failure = storeFailure(error, this.host);
    await journal.append({ type: 'died', at: Date.now(), failure, result });
    this.host.reporter.alert(error, `Job ${name}, now the dead letter ${ticket},`);
    this.host.runtime.events.emit<AppEvent>({
      type: 'dead-letter',
      ticket,
      code: failure.code,
      policy: name,
      operation: name,
      requestId,
    });
    throw new UnrecoverableError(failure.code);
  }
}
