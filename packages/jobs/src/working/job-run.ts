import { DelayedError, UnrecoverableError } from 'bullmq';
import { ProgrammingException, SystemException } from '../../../core/src/index.js';
import type { AppEvent } from '../../../core/src/internal.js';
import { cleanText } from '../../../errors/src/internal.js';
import { WAITING } from '../../../tools/src/internal.js';
import type { BullJob } from '../bullmq/bull-connection.js';
import { interruptedResult } from '../dead-letters/interrupted-result.js';
import type { Journal } from '../journal/journal.js';
import { storeFailure } from '../journal/stored-failure.js';
import { type EntryOf, type StoredJob, ticketReused } from '../journal/stored-job.js';
import { DurablePerformer } from './durable-performer.js';
import type { JobLease } from './job-lease.js';
import { loadJob, type Unrunnable } from './load-job.js';
import { Progress } from './progress.js';
import { nextCheckAt } from './tries.js';
import type { WorkerContext } from './worker-context.js';

/** One death may be any deploy's doing. After this many, a job runs alone. */
const DEATHS_OF_A_SUSPECT = 2;
const MOST_DEATHS = 5;
const DAY_MS = 86_400_000;

/** One run of one job in a worker. It ends the job, or puts it back until there is more to do. */
export class JobRun {
  private wakeAt = Date.now();

  constructor(
    private readonly worker: WorkerContext,
    private readonly job: BullJob,
    private readonly lease: JobLease,
  ) {}

  async run(token: string): Promise<BullJob['returnvalue']> {
    const { job } = this;
    const { bull, settings, onError } = this.worker;
    let journal: Journal | undefined;
    let wakeUps = 0;
    try {
      journal = await bull.journal(job);
      wakeUps = journal.wakeUps;
      const outcome = await this.advance(journal);
      if (outcome !== WAITING) return outcome;
    } catch (error) {
      if (error instanceof UnrecoverableError) throw error;
      // The queue failed, not the job.
      onError(error);
      this.wakeAt = Date.now() + settings.retry.delay;
    }

    // Never for longer than this, in case a callback's process died before it could wake the job.
    const wakeAt = Math.min(this.wakeAt, Date.now() + settings.retry.maxDelay);
    // If the lock is gone, the job is another worker's now.
    await job.moveToDelayed(wakeAt, token).catch(onError);
    // A callback or cancellation that came just now found the job running, and could not wake it.
    await journal?.catchUp().catch(onError);
    if (journal && journal.wakeUps !== wakeUps) await bull.wake(job);
    throw new DelayedError();
  }

  private async advance(journal: Journal): Promise<BullJob['returnvalue'] | typeof WAITING> {
    const { job, lease, worker } = this;
    const { data } = job;
    const loaded = loadJob(data, journal, worker);
    if ('problem' in loaded) return this.leaveToAnother(journal, loaded);
    if (journal.unrunnableSince !== undefined) await journal.append({ type: 'revived', at: Date.now() });
    if (data.outbox) {
      const keepMs = Math.ceil(worker.settings.keepFinishedFor) + DAY_MS;
      if (!(await worker.bull.isFirstCopy(data.outbox, keepMs))) return { isCancelled: true };
      if (data.outbox.reusesTicket && !journal.wasReplayed)
        return this.makeDeadLetter(journal, ticketReused());
    }
    if (journal.workerDeaths >= MOST_DEATHS) return this.makeDeadLetter(journal, killsWorkers(data));

    const progress = new Progress(job, worker.onError);
    const performer = new DurablePerformer(data, journal, worker, {
      lease,
      onProgress: (value) => progress.report(value),
      revive: () => worker.bull.revive(job, journal),
    });
    lease.onBeat = () =>
      void journal.catchUp().then(() => journal.isCancelled && lease.cancel(), worker.onError);
    const ending = await worker.isolation.run(journal.workerDeaths >= DEATHS_OF_A_SUSPECT, () =>
      loaded.run(performer),
    );
    await progress.stored;
    if (lease.loss()) return WAITING;
    if (ending === WAITING) return this.waitUntil(performer.wakeAt);

    const { death, ...outcome } = ending;
    if (death)
      return this.makeDeadLetter(
        journal,
        death.error,
        { result: ending.result, unit: death.unit },
        performer,
      );
    if (data.kind !== 'plan') return outcome;
    // Whichever of this and a cancellation is noted first decides.
    await journal.append({ type: 'closed' });
    return journal.isCancelled && !ending.isCancelled ? WAITING : outcome;
  }

  /** During a deploy, a worker with other code may be able to run what this one cannot. */
  private async leaveToAnother(
    journal: Journal,
    { reason, problem, waitMs, unit }: Unrunnable,
  ): Promise<BullJob['returnvalue'] | typeof WAITING> {
    const { host, settings } = this.worker;
    if (journal.isCancelled && journal.units.size === 0) return { isCancelled: true };
    const since = journal.unrunnableSince ?? Date.now();
    if (journal.unrunnableSince === undefined) await journal.append({ type: 'unrunnable', at: since });
    if (Date.now() >= since + waitMs) {
      const error = new ProgrammingException(`${problem}; deploy code that can run it, then replay it.`);
      const result = this.job.data?.kind === 'plan' ? interruptedResult(journal) : undefined;
      return this.makeDeadLetter(journal, error, { result, unit, unrunnable: reason });
    }
    host.runtime.warnings.everyMinute(
      reason,
      () => `${cleanText(problem)}, so the job is left for a worker that can run it.`,
    );
    return this.waitUntil(Math.min(nextCheckAt(since, settings.retry), since + waitMs));
  }

  private waitUntil(at: number): typeof WAITING {
    this.wakeAt = at;
    return WAITING;
  }

  private async makeDeadLetter(
    journal: Journal,
    error: unknown,
    details?: Pick<EntryOf<'died'>, 'result' | 'unit' | 'unrunnable'>,
    performer?: DurablePerformer,
  ): Promise<typeof WAITING> {
    const { host } = this.worker;
    const { name, ticket, requestId } = this.job.data;
    const failure = storeFailure(
      error,
      host,
      journal.units.size === 0 ? { kind: 'programming', delivery: 'not-sent' } : undefined,
    );
    await journal.append({ type: 'died', at: Date.now(), failure, ...details });
    if (performer?.hasHeardFromLostWorker) {
      await journal.append({ type: 'revived' });
      return WAITING;
    }
    host.reporter.alert(error, `Job ${name}, now the dead letter ${ticket},`);
    host.runtime.events.emit<AppEvent>({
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

function killsWorkers({ name }: StoredJob): SystemException {
  return new SystemException(
    'WORKER_LOST',
    `${MOST_DEATHS} workers died while they ran ${name}, so it may be the cause`,
    {
      delivery: 'unknown',
    },
  );
}
