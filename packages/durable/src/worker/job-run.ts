import type { AppEvent } from '../../../core/src/internal.js';
import { ProgrammingException } from '../../../errors/src/index.js';
import { cleanText } from '../../../errors/src/internal.js';
import { interruptedResult } from '../dead-letters/cause-of-death.js';
import type { EntryOf } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import { storeFailure } from '../journal/stored-failure.js';
import type { JobEnding } from '../steps/job-definition.js';
import { WAITING } from '../steps/step-runner.js';
import { programmingFailure } from '../steps/task.js';
import type { ClaimedJob, RunResult } from '../store/job-store.js';
import { ticketReused } from '../store/stored-job.js';
import { DurableStepRunner } from './durable-step-runner.js';
import type { JobLease } from './job-lease.js';
import type { JobWorker } from './job-worker.js';
import { loadJob, type Unrunnable } from './load-job.js';
import { runAsNoTenant, runAsTenant } from './run-as-tenant.js';
import { nextCheckAt, workerLost } from './tries.js';

/** One death may be any deploy's doing. After this many, a job runs alone. */
const ISOLATE_AFTER_DEATHS = 2;
const MAX_WORKER_DEATHS = 5;
const DAY_MS = 86_400_000;
const CANCELLED: RunResult = { state: 'finished', outcome: { isCancelled: true } };

/** How the job ended, or when it has more to do. */
type RunEnding = RunResult | { readonly wakeAt: number };
type DeathDetails = Pick<EntryOf<'died'>, 'result' | 'unit' | 'unrunnable'>;

/** One run of one job in a worker, which takes the job as far as it can go now. */
export class JobRun {
  private readonly runner: DurableStepRunner;

  constructor(
    private readonly job: ClaimedJob,
    private readonly journal: Journal,
    private readonly worker: JobWorker,
    private readonly lease: JobLease,
  ) {
    this.runner = new DurableStepRunner(job, journal, worker, lease);
  }

  advance(): RunEnding | Promise<RunEnding> {
    const { tenant, startAt = 0 } = this.job.data ?? {};
    // A store may hand out a job early: to keep its key's order, or because its clock is ahead.
    if (Date.now() < startAt && !this.journal.isCancelled) return { wakeAt: startAt };
    if (typeof tenant !== 'string') return runAsNoTenant(this.worker.host, () => this.runSteps());
    return this.runStepsAs(tenant);
  }

  private async runStepsAs(tenant: string): Promise<RunEnding> {
    const { host, settings } = this.worker;
    const ending = await runAsTenant(host, tenant, () => this.runSteps());
    if (!('problem' in ending)) return ending;
    return this.leaveForAnotherWorker({ ...ending, reason: 'not-runnable', waitMs: settings.retry.for });
  }

  private async runSteps(): Promise<RunEnding> {
    const { job, journal, lease, worker, runner } = this;
    const { data } = job;
    const loaded = loadJob(data, journal, worker);
    if ('problem' in loaded) return this.leaveForAnotherWorker(loaded);
    if (journal.unrunnableSince !== undefined) await journal.append({ type: 'revived', at: Date.now() });
    if (data.outbox) {
      const keepMs = Math.ceil(worker.settings.keepFinishedFor) + DAY_MS;
      const { row, copy } = data.outbox;
      // A relay that stalled may queue a row again after its job has been removed, when its ticket no longer stops that.
      if ((await worker.connection.store.firstCopyOf(row, copy, keepMs)) !== copy) return CANCELLED;
      if (data.outbox.reusesTicket && !journal.wasReplayed) return this.makeDeadLetter(ticketReused());
    }
    if (journal.workerDeaths >= MAX_WORKER_DEATHS) {
      const problem = `${MAX_WORKER_DEATHS} workers died while they ran ${data.name}, so it may be the cause`;
      return this.makeDeadLetter(workerLost(problem));
    }

    lease.onTick = () =>
      void journal.catchUp().then(() => journal.isCancelled && lease.cancel(), worker.connection.onError);
    try {
      const isAlone = journal.workerDeaths >= ISOLATE_AFTER_DEATHS;
      return await this.conclude(await worker.isolation.run(isAlone, () => loaded.run(runner)));
    } finally {
      await runner.pendingEnding.flush();
    }
  }

  private async conclude(ending: JobEnding): Promise<RunEnding> {
    const { job, journal, lease, runner } = this;
    if (runner.progress.stored) await Promise.all([runner.pendingEnding.flush(), runner.progress.stored]);
    if (lease.loss()) return { wakeAt: Date.now() };
    if (ending === WAITING) return { wakeAt: runner.wakeAt };

    const { death, ...outcome } = ending;
    if (death) return this.makeDeadLetter(death.error, { result: ending.result, unit: death.stepId });
    const finished: RunResult = { state: 'finished', outcome };
    if (job.data.kind !== 'plan') return finished;
    // Whichever of this and a cancellation is recorded first decides.
    const isClosed = await runner.pendingEnding.append({ type: 'closed' });
    return !isClosed || (journal.isCancelled && !ending.isCancelled) ? { wakeAt: Date.now() } : finished;
  }

  /** During a deploy, a worker with other code may be able to run what this one cannot. */
  private async leaveForAnotherWorker({ reason, problem, waitMs, stepId }: Unrunnable): Promise<RunEnding> {
    const { journal } = this;
    const { host, settings } = this.worker;
    if (journal.isCancelled && journal.steps.size === 0) return CANCELLED;
    const since = journal.unrunnableSince ?? Date.now();
    if (journal.unrunnableSince === undefined) await journal.append({ type: 'unrunnable', at: since });
    if (Date.now() >= since + waitMs) {
      const error = new ProgrammingException(`${problem}; deploy code that can run it, then replay it.`);
      const result = this.job.data?.kind === 'plan' ? interruptedResult(journal) : undefined;
      return this.makeDeadLetter(error, { result, unit: stepId, unrunnable: reason });
    }
    host.runtime.warnings.everyMinute(
      reason,
      () => `${cleanText(problem)}, so the job is left for a worker that can run it.`,
    );
    return { wakeAt: Math.min(nextCheckAt(since, settings.retry), since + waitMs) };
  }

  private async makeDeadLetter(error: unknown, details?: DeathDetails): Promise<RunEnding> {
    const { journal } = this;
    const { host } = this.worker;
    const { name, ticket, requestId } = this.job.data;
    const known = journal.steps.size === 0 ? programmingFailure(error) : undefined;
    const failure = storeFailure(error, host, known);
    await this.runner.pendingEnding.flush();
    await journal.append({ type: 'died', at: Date.now(), failure, ...details });
    if (this.runner.hasLostWorkerReported) {
      await journal.append({ type: 'revived' });
      return { wakeAt: Date.now() };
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
