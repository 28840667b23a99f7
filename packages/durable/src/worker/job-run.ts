import type { AppEvent } from '../../../core/src/internal.js';
import { ProgrammingException, SystemException } from '../../../errors/src/index.js';
import { cleanText } from '../../../errors/src/internal.js';
import { interruptedResult } from '../dead-letters/interrupted-result.js';
import type { EntryOf } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import { storeFailure } from '../journal/stored-failure.js';
import { WAITING } from '../steps/step-runner.js';
import type { ClaimedJob, RunResult } from '../store/job-store.js';
import { type StoredJob, ticketReused } from '../store/stored-job.js';
import { DurableStepRunner } from './durable-step-runner.js';
import type { JobLease } from './job-lease.js';
import type { JobWorker } from './job-worker.js';
import { loadJob, type Unrunnable } from './load-job.js';
import { nextCheckAt } from './tries.js';

/** One death may be any deploy's doing. After this many, a job runs alone. */
const ISOLATE_AFTER_DEATHS = 2;
const MAX_WORKER_DEATHS = 5;
const DAY_MS = 86_400_000;
const CANCELLED: RunResult = { state: 'finished', outcome: { isCancelled: true } };

/** One run of one job in a worker. It ends the job, or puts it back until there is more to do. */
export class JobRun {
  private wakeAt = Date.now();

  constructor(
    private readonly worker: JobWorker,
    private readonly job: ClaimedJob,
    private readonly lease: JobLease,
  ) {}

  async run(): Promise<RunResult> {
    const { job } = this;
    const { connection, settings } = this.worker;
    const { onError } = connection;
    let journal: Journal | undefined;
    let wakeUps = 0;
    try {
      journal = await connection.journalOf(job);
      wakeUps = journal.wakeUps;
      const result = await this.advance(journal);
      if (result !== WAITING) return result;
    } catch (error) {
      // The queue failed, not the job.
      onError(error);
      this.wakeAt = Date.now() + settings.retry.delay;
    }

    // Never for longer than this, in case a callback's process died before it could wake the job.
    const wakeAt = Math.min(this.wakeAt, Date.now() + settings.retry.maxDelay);
    // If the lock is gone, the job is another worker's now.
    await job.delayUntil(wakeAt).catch(onError);
    // A callback or cancellation that came just now found the job running, and could not wake it.
    await journal?.catchUp().catch(onError);
    if (journal && journal.wakeUps !== wakeUps) await job.wake();
    return { state: 'delayed' };
  }

  private async advance(journal: Journal): Promise<RunResult | typeof WAITING> {
    const { job, lease, worker } = this;
    const { data } = job;
    const loaded = loadJob(data, journal, worker);
    if ('problem' in loaded) return this.leaveForAnotherWorker(journal, loaded);
    if (journal.unrunnableSince !== undefined) await journal.append({ type: 'revived', at: Date.now() });
    if (data.outbox) {
      const keepMs = Math.ceil(worker.settings.keepFinishedFor) + DAY_MS;
      const { row, copy } = data.outbox;
      // A relay that stalled may queue a row again after its job has been removed, when its ticket no longer stops that.
      if ((await worker.connection.store.firstCopyOf(row, copy, keepMs)) !== copy) return CANCELLED;
      if (data.outbox.reusesTicket && !journal.wasReplayed)
        return this.makeDeadLetter(journal, ticketReused());
    }
    if (journal.workerDeaths >= MAX_WORKER_DEATHS) return this.makeDeadLetter(journal, killsWorkers(data));

    const runner = new DurableStepRunner(job, journal, worker, lease);
    lease.onTick = () =>
      void journal.catchUp().then(() => journal.isCancelled && lease.cancel(), worker.connection.onError);
    const ending = await worker.isolation.run(journal.workerDeaths >= ISOLATE_AFTER_DEATHS, () =>
      loaded.run(runner),
    );
    await runner.progress.stored;
    if (lease.loss()) return WAITING;
    if (ending === WAITING) return this.waitUntil(runner.wakeAt);

    const { death, ...outcome } = ending;
    if (death)
      return this.makeDeadLetter(journal, death.error, { result: ending.result, unit: death.stepId }, runner);
    const finished: RunResult = { state: 'finished', outcome };
    if (data.kind !== 'plan') return finished;
    // Whichever of this and a cancellation is recorded first decides.
    await journal.append({ type: 'closed' });
    return journal.isCancelled && !ending.isCancelled ? WAITING : finished;
  }

  /** During a deploy, a worker with other code may be able to run what this one cannot. */
  private async leaveForAnotherWorker(
    journal: Journal,
    { reason, problem, waitMs, stepId }: Unrunnable,
  ): Promise<RunResult | typeof WAITING> {
    const { host, settings } = this.worker;
    if (journal.isCancelled && journal.steps.size === 0) return CANCELLED;
    const since = journal.unrunnableSince ?? Date.now();
    if (journal.unrunnableSince === undefined) await journal.append({ type: 'unrunnable', at: since });
    if (Date.now() >= since + waitMs) {
      const error = new ProgrammingException(`${problem}; deploy code that can run it, then replay it.`);
      const result = this.job.data?.kind === 'plan' ? interruptedResult(journal) : undefined;
      return this.makeDeadLetter(journal, error, { result, unit: stepId, unrunnable: reason });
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
    runner?: DurableStepRunner,
  ): Promise<RunResult | typeof WAITING> {
    const { host } = this.worker;
    const { name, ticket, requestId } = this.job.data;
    const failure = storeFailure(
      error,
      host,
      journal.steps.size === 0 ? { kind: 'programming', delivery: 'not-sent' } : undefined,
    );
    await journal.append({ type: 'died', at: Date.now(), failure, ...details });
    if (runner?.hasLostWorkerReported) {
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
    return { state: 'dead', code: failure.code };
  }
}

function killsWorkers({ name }: StoredJob): SystemException {
  return new SystemException(
    'WORKER_LOST',
    `${MAX_WORKER_DEATHS} workers died while they ran ${name}, so it may be the cause`,
    { delivery: 'unknown' },
  );
}
