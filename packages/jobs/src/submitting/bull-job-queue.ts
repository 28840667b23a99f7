import { ConfigurationError, currentRequestId, ProgrammingException } from '../../../core/src/index.js';
import type { AppEvent } from '../../../core/src/internal.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { whyItForgets } from '../../../redis/src/internal.js';
import type { JobStatus } from '../../../tools/src/index.js';
import type { JobQueue, JobRequest } from '../../../tools/src/internal.js';
import { BullConnection } from '../bullmq/bull-connection.js';
import { QueueDeadline } from '../bullmq/deadline.js';
import { BullDeadLetters } from '../dead-letters/bull-dead-letters.js';
import type { AppServices } from '../jobs.js';
import { acceptCallback, parseToken, storeResult } from '../journal/callback.js';
import { checkStorable } from '../journal/storable.js';
import { storeFailure } from '../journal/stored-failure.js';
import {
  box,
  FORMAT,
  isSameWork,
  jobIdOf,
  type StoredEnding,
  type StoredJob,
  ticketReused,
} from '../journal/stored-job.js';
import type { JobsSettings } from '../options/jobs.options.js';
import { OutboxRelay } from '../outbox/outbox-relay.js';
import { OutboxTable } from '../outbox/outbox-table.js';
import { JobWorker } from '../working/job-worker.js';
import { findTickets } from './find-tickets.js';
import { statusOf } from './job-status.js';

const MAX_TICKET_LENGTH = 200;

/** One app's connection to the queue. */
export class BullJobQueue implements JobQueue {
  readonly deadLetters: BullDeadLetters;
  readonly relay: OutboxRelay | undefined;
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
    const table = settings.outbox && new OutboxTable(settings.outbox, settings.prefix);
    this.relay =
      table && new OutboxRelay(table, (job, isOwnTicket) => this.enqueue(job, isOwnTicket, 0), host);
  }

  async submit({
    ticket,
    kind,
    name,
    args,
    idempotencyKey,
    keyUses = [],
    isOwnTicket,
    transaction,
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
    if (transaction) return this.relayFor(name).table.insert({ ...data, isOwnTicket }, transaction);
    const delay = isDeferred ? Math.ceil(this.settings.retry.delay) : 0;
    if (await this.enqueue(data, isOwnTicket === true, delay)) throw ticketReused();
  }

  status(ticket: string): Promise<JobStatus | undefined> {
    return this.aboutTicket(ticket, () => statusOf(this.bull, String(ticket)));
  }

  cancel(ticket: string): Promise<boolean | undefined> {
    return this.aboutTicket(ticket, async () => {
      const job = await this.bull.job(String(ticket));
      if (!job) return undefined;
      if (['completed', 'failed'].includes(await job.getState())) return false;
      const journal = await this.bull.journal(job);
      if (!journal.isCancelled) await journal.append({ type: 'cancelled' });
      await this.bull.wake(job);
      return journal.isCancelled;
    });
  }

  findTickets(start: string): Promise<string[]> {
    return this.deadline.ask(undefined, () => findTickets(this.bull, String(start)));
  }

  countBacklog(): Promise<number> {
    return this.deadline.ask(undefined, () =>
      this.bull.queue.getJobCountByTypes('waiting', 'delayed', 'active'),
    );
  }

  async check(): Promise<void> {
    if (this.settings.volatile) return;
    const problem = await whyItForgets(this.bull.client).catch(({ message }: Error) =>
      this.host.runtime.warnings.once('durability', () => `bullJobs: ${message}.`),
    );
    if (!problem) return;
    // Nest does not close an app that failed to start.
    await this.close();
    throw new ConfigurationError(
      `bullJobs: ${problem}. To accept that risk, as in development, pass volatile: true.`,
    );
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

  async startWorking(): Promise<void> {
    await this.relay?.start(this.settings.worker).catch(async (fault: unknown) => {
      await this.close();
      throw fault;
    });
    if (this.settings.worker) this.worker ??= new JobWorker(this.bull, this.host, this.settings, this.warn);
  }

  async stopWorking(): Promise<void> {
    await Promise.all([this.relay?.stop(), this.worker?.stop()]);
  }

  close(): Promise<void> {
    return this.bull.close();
  }

  /** Says whether the ticket already stood for other work. */
  private async enqueue(job: StoredJob, isOwnTicket: boolean, delay: number): Promise<boolean> {
    const { ticket, name, requestId } = job;
    const stored = await this.deadline.ask(ticket, async () => {
      await this.bull.queue.add(name, job, { jobId: jobIdOf(ticket), delay });
      return isOwnTicket ? (await this.bull.job(ticket))?.data : undefined;
    });
    if (stored && !isSameWork(stored, job)) return true;
    this.host.runtime.events.emit<AppEvent>({
      type: 'queued',
      ticket,
      policy: name,
      operation: name,
      requestId,
    });
    return false;
  }

  /** A ticket that the queue does not know may still be in the outbox. */
  private async aboutTicket<Answer>(
    ticket: string,
    question: () => Promise<Answer | undefined>,
  ): Promise<Answer | undefined> {
    const answer = await this.deadline.ask(ticket, question);
    if (answer !== undefined || !this.relay) return answer;
    await this.relay.hurry(String(ticket));
    return this.deadline.ask(ticket, question);
  }

  private relayFor(name: string): OutboxRelay {
    if (this.relay) return this.relay;
    throw new ConfigurationError(
      `${name} cannot be submitted in a transaction, since the queue has no outbox; give bullJobs outbox: { dialect, query }.`,
    );
  }
}
