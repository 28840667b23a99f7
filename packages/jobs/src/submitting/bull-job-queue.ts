import { ApplicationException, currentRequestId, ProgrammingException } from '../../../core/src/index.js';
import type { AppEvent } from '../../../core/src/internal.js';
import { type AppServices, cleanMessageOf } from '../../../nest/src/internal.js';
import type { JobStatus } from '../../../tools/src/index.js';
import type { JobQueue, JobRequest } from '../../../tools/src/internal.js';
import { BullConnection } from '../bullmq/bull-connection.js';
import { checkDurability } from '../bullmq/check-durability.js';
import { QueueDeadline } from '../bullmq/deadline.js';
import { BullDeadLetters } from '../dead-letters/bull-dead-letters.js';
import { acceptCallback, parseToken, storeResult } from '../journal/callback.js';
import { checkStorable } from '../journal/storable.js';
import { storeFailure } from '../journal/stored-failure.js';
import { box, FORMAT, isSameWork, jobIdOf, type StoredEnding } from '../journal/stored-job.js';
import type { JobsSettings } from '../options/jobs.options.js';
import { JobWorker } from '../working/job-worker.js';
import { statusOf } from './job-status.js';

const MAX_TICKET_LENGTH = 200;

/** One app's connection to the queue. */
export class BullJobQueue implements JobQueue {
  readonly deadLetters: BullDeadLetters;
  private readonly deadline = new QueueDeadline();
  private readonly bull: BullConnection;
  private worker: JobWorker | undefined;
  private readonly warn = (error: unknown): void =>
    this.host.runtime.warnings.everyMinute(
      'jobs',
      () => `The job queue reports: ${cleanMessageOf(error) || 'no connection'}.`,
    );

  constructor(
    private readonly host: AppServices,
    private readonly settings: JobsSettings,
  ) {
    this.bull = new BullConnection(settings, this.warn);
    this.deadLetters = new BullDeadLetters(this.bull, this.deadline);
  }

  async submit({
    ticket,
    kind,
    name,
    args,
    idempotencyKey,
    keyUses = [],
    isOwnTicket,
    isDeferred,
  }: JobRequest): Promise<void> {
    if (typeof ticket !== 'string' || ticket === '' || ticket.length > MAX_TICKET_LENGTH) {
      throw new ProgrammingException(
        `${name} cannot be queued: its ticket must be text of 1 to ${MAX_TICKET_LENGTH} characters.`,
      );
    }
    checkStorable(args, this.settings.maxBytes, name);
    const requestId = currentRequestId();
    // Copied now: BullMQ may serialise it only after the caller has moved on.
    const data = structuredClone({
      format: FORMAT,
      ticket,
      kind,
      name,
      args: box(args),
      idempotencyKey,
      keyUses,
      requestId,
    });
    const options = { jobId: jobIdOf(ticket), delay: isDeferred ? Math.ceil(this.settings.retry.delay) : 0 };
    const stored = await this.deadline.ask(ticket, async () => {
      await this.bull.queue.add(name, data, options);
      return isOwnTicket ? (await this.bull.job(ticket))?.data : undefined;
    });
    if (stored && !isSameWork(stored, data))
      throw new ApplicationException('TICKET_REUSED', 'The ticket was already used for another input', {
        status: 409,
      });
    this.host.runtime.events.emit<AppEvent>({
      type: 'queued',
      ticket,
      policy: name,
      operation: name,
      requestId,
    });
  }

  status(ticket: string): Promise<JobStatus | undefined> {
    return this.deadline.ask(ticket, () => statusOf(this.bull, String(ticket)));
  }

  cancel(ticket: string): Promise<boolean | undefined> {
    return this.deadline.ask(ticket, async () => {
      const job = await this.bull.job(String(ticket));
      if (!job) return undefined;
      if (['completed', 'failed'].includes(await job.getState())) return false;
      const journal = await this.bull.journal(job);
      if (!journal.isCancelled) await journal.append({ type: 'cancelled' });
      await this.bull.wake(job);
      return journal.isCancelled;
    });
  }

  countBacklog(): Promise<number> {
    return this.deadline.ask(undefined, () =>
      this.bull.queue.getJobCountByTypes('waiting', 'delayed', 'active'),
    );
  }

  async check(): Promise<void> {
    if (this.settings.volatile) return;
    try {
      await checkDurability(this.bull.client, (problem) =>
        this.host.runtime.warnings.once('durability', () => `bullJobs: ${problem}.`),
      );
    } catch (fault) {
      // Nest does not close an app that failed to start.
      await this.close();
      throw fault;
    }
  }

  async callBack(token: string, outcome: Parameters<JobQueue['callBack']>[1]): Promise<boolean> {
    const { ticket, secret } = parseToken(token) ?? {};
    if (ticket === undefined || secret === undefined) return false;
    const ending: StoredEnding =
      'error' in outcome
        ? { failure: storeFailure(outcome.error, this.host), isInDoubt: false }
        : storeResult(outcome.result, this.host, this.settings.maxBytes);

    return this.deadline.ask(ticket, async () => {
      const job = await this.bull.job(ticket);
      if (!job || !(await acceptCallback(await this.bull.journal(job), secret, ending))) return false;
      await this.bull.wake(job);
      return true;
    });
  }

  startWorking(): void {
    if (this.settings.worker) this.worker ??= new JobWorker(this.bull, this.host, this.settings, this.warn);
  }

  async stopWorking(): Promise<void> {
    await this.worker?.stop();
  }

  close(): Promise<void> {
    return this.bull.close();
  }
}
