import type { ResilienceSnapshot } from '../../../core/src/index.js';
import type { Call, Tenant } from '../../../core/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { deriveKey } from '../../../ledger/src/internal.js';
import { readText } from '../../../platform/src/internal.js';
import { DeadLetterQueue } from '../dead-letters/dead-letter-queue.js';
import { acceptCallback, parseToken, storeResult } from '../journal/callback.js';
import type { StoredEnding } from '../journal/entry.js';
import { type OpenStore, QueueConnection } from '../journal/queue-connection.js';
import { storeFailure } from '../journal/stored-failure.js';
import type { JobsSettings, SqlQuery } from '../options/jobs.options.js';
import { OutboxRelay } from '../outbox/outbox-relay.js';
import { OutboxTable } from '../outbox/outbox-table.js';
import type { AppServices } from '../steps/app-services.js';
import { type BoundMethod, invokeMethod } from '../steps/invoke-method.js';
import { definitionKey, type JobDefinition, type JobKind, taskJob } from '../steps/job-definition.js';
import type { Task } from '../steps/task.js';
import { notesOf, queueIdOf } from '../store/job-notes.js';
import { JobWorker } from '../worker/job-worker.js';
import { JobFinder } from './job-finder.js';
import { type JobStatus, statusOf } from './job-status.js';
import { type JobRequest, JobSubmitter } from './job-submitter.js';
import { countWaiting, type WaitingJobs } from './waiting-jobs.js';

/** One app's queue: it submits jobs to a store, reports their status, and runs the worker and the outbox's relay. */
export class DurableQueue {
  readonly deadLetters: DeadLetterQueue;
  private readonly connection: QueueConnection;
  private readonly relay: OutboxRelay | undefined;
  readonly finder: JobFinder;
  private readonly submitter: JobSubmitter;
  private readonly definitions = new Map<string, JobDefinition>();
  private worker: JobWorker | undefined;

  constructor(
    private readonly host: AppServices,
    private readonly settings: JobsSettings,
    openStore: OpenStore,
  ) {
    this.connection = new QueueConnection(openStore, (error) =>
      host.runtime.warnings.everyMinute(
        'jobs',
        () => `The job queue reports: ${cleanMessageOf(error).replace(/\.$/, '') || 'no connection'}.`,
      ),
    );
    this.deadLetters = new DeadLetterQueue(this.connection, settings.maxBytes);
    const table = settings.outbox && new OutboxTable(settings.outbox, settings);
    this.relay =
      table &&
      new OutboxRelay(table, (job, isOwnTicket) => this.submitter.enqueue(job, { isOwnTicket }), host);
    this.finder = new JobFinder(this.connection, this.relay, host.runtime);
    this.submitter = new JobSubmitter(this.connection, this.relay, this.finder, host, settings);
  }

  get outbox(): ResilienceSnapshot['outbox'] {
    return this.relay?.backlog;
  }

  /** Tells the worker what to run for a job of this kind and name. */
  define(kind: JobKind, name: string, definition: JobDefinition): void {
    this.definitions.set(definitionKey(kind, name), definition);
  }

  /** The same for a method that defers. */
  defineMethod(method: BoundMethod): void {
    const { name, idempotent } = method.operation;
    const invoke: Task['invoke'] = async (args, options) =>
      (await invokeMethod(method, args, options)).ending;
    this.define('method', name, taskJob({ name, idempotent, invoke }));
  }

  async defer(call: Call, args: readonly unknown[], tenant: Tenant): Promise<void> {
    const { name } = call.operation;
    if (!this.definitions.has(definitionKey('method', name))) {
      throw new ConfigurationError(
        `@Fallback on ${name}: no worker could find this method; defer needs a singleton provider that exists when the app starts.`,
      );
    }
    const idempotencyKey = call.keys.reveal();
    // An idempotent caller that retries all the same defers it under the same ticket.
    const ticket = deriveKey(idempotencyKey, 'ticket');
    const noteOwner = notesOf(this.host.runtime)?.handOver(call);
    const job = { ticket, name, args, tenant, idempotencyKey, keyUses: call.keys.uses };
    await this.submit({ ...job, kind: 'method', ...(noteOwner && { noteOwner }) });
  }

  submit(request: JobRequest, transaction?: SqlQuery): Promise<void> {
    return this.submitter.submit(request, transaction);
  }

  status(ticket: string): Promise<JobStatus | undefined> {
    return this.finder.aboutTicket(ticket, (id) => statusOf(this.connection, id));
  }

  /** Returns whether it came before the job's end, or `undefined` if there is no such job. */
  cancel(ticket: string): Promise<boolean | undefined> {
    return this.finder.aboutTicket(ticket, async (id, store) => {
      const job = await store.get(id);
      if (!job) return undefined;
      const state = await store.stateOf(id);
      if (state === 'finished' || state === 'dead') return false;
      const journal = await this.connection.journalOf(job);
      if (!journal.isCancelled) await journal.append({ type: 'cancelled' });
      await job.wake();
      // With nothing to stop or undo, it needs no turn, which behind a dead letter might never come.
      if (journal.isCancelled && journal.steps.size === 0) await job.finishParked({ isCancelled: true });
      return journal.isCancelled;
    });
  }

  /** How many jobs have not ended. */
  countBacklog(): Promise<number> {
    return this.connection.run(undefined, (store) => store.count(['ready', 'parked', 'delayed', 'claimed']));
  }

  countWaiting(): Promise<WaitingJobs> {
    return this.connection.run(undefined, countWaiting);
  }

  /** Rejects if the app must not start on this store. */
  async check(): Promise<void> {
    try {
      await this.connection.store.check();
    } catch (error) {
      if (error instanceof ConfigurationError) return this.refuseToStart(error);
      this.host.runtime.warnings.once(
        'durability',
        () => `${this.settings.entry}: ${readText(error, 'message')?.replace(/\.$/, '')}.`,
      );
    }
  }

  /** Returns whether this callback was the one that counted. */
  async callBack(token: string, outcome: { result: unknown } | { error: unknown }): Promise<boolean> {
    const { ticket, secret } = parseToken(token) ?? {};
    if (ticket === undefined || secret === undefined) return false;
    const ending: StoredEnding =
      'error' in outcome
        ? { failure: storeFailure(outcome.error, this.host), isInDoubt: false }
        : storeResult(outcome.result, this.host, this.settings.maxBytes);

    return this.connection.run(ticket, async (store) => {
      const job = await store.get(ticket);
      if (!job || !(await acceptCallback(await this.connection.journalOf(job), secret, ending))) return false;
      await job.wake();
      return true;
    });
  }

  async startWorking(): Promise<void> {
    notesOf(this.host.runtime)?.followQueue(queueIdOf(this.settings), ({ ticket, key }) =>
      this.connection.run(ticket, async (store) => (await store.get(ticket))?.data?.idempotencyKey === key),
    );
    await this.relay?.start(this.settings.worker).catch((error: unknown) => this.refuseToStart(error));
    if (this.settings.worker)
      this.worker ??= new JobWorker(this.connection, this.host, this.settings, this.definitions);
  }

  async stopWorking(): Promise<void> {
    notesOf(this.host.runtime)?.followQueue(queueIdOf(this.settings), undefined);
    await Promise.all([this.relay?.stop(), this.worker?.stop()]);
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  /** Nobody closes an app that failed to start. */
  private async refuseToStart(error: unknown): Promise<never> {
    await this.close();
    throw error;
  }
}
