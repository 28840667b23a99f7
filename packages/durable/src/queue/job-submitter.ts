import { currentRequestId } from '../../../core/src/index.js';
import { type AppEvent, signalIncident } from '../../../core/src/internal.js';
import { ConfigurationError, ProgrammingException } from '../../../errors/src/index.js';
import type { QueueConnection } from '../journal/queue-connection.js';
import { checkStorable, copyJson } from '../journal/storable.js';
import type { JobsSettings, SqlQuery } from '../options/jobs.options.js';
import type { OutboxRelay } from '../outbox/outbox-relay.js';
import type { OutboxJob } from '../outbox/outbox-table.js';
import type { AppServices } from '../steps/app-services.js';
import { idOfTicket, ticketOfJob } from '../store/job-id.js';
import { box, formatOf, type StoredJob, ticketReused, workOf } from '../store/stored-job.js';
import type { JobFinder, TicketOrigin } from './job-finder.js';

const MAX_TICKET_LENGTH = 200;

export type JobRequest = Omit<OutboxJob, 'format' | 'args' | 'requestId' | 'outbox'> &
  TicketOrigin & { args: readonly unknown[] };

/** Makes a job of a request, and writes it to the store or in the caller's transaction. */
export class JobSubmitter {
  constructor(
    private readonly connection: QueueConnection,
    private readonly relay: OutboxRelay | undefined,
    private readonly finder: JobFinder,
    private readonly host: AppServices,
    private readonly settings: JobsSettings,
  ) {}

  async submit(
    { args, isOwnTicket, isRandomTicket, ...request }: JobRequest,
    transaction?: SqlQuery,
  ): Promise<void> {
    const { ticket, name, tenant } = request;
    if (typeof ticket !== 'string' || ticket === '' || ticket.length > MAX_TICKET_LENGTH) {
      throw new ProgrammingException(
        `${name} cannot be queued: its ticket must be text of 1 to ${MAX_TICKET_LENGTH} characters.`,
      );
    }
    checkStorable(args, this.settings.maxBytes, name);
    const requestId = currentRequestId();
    const job = { ...request, ticket: idOfTicket(ticket, tenant) };
    // Copied now: the store may serialise it only after the caller has moved on.
    const data = copyJson<StoredJob>({
      format: formatOf(job),
      keyUses: [],
      ...job,
      args: box(args),
      requestId,
    });
    if (transaction) return this.submitInTransaction(data, { isOwnTicket, isRandomTicket }, transaction);
    if (await this.enqueue(data, { isOwnTicket, isRandomTicket })) throw ticketReused();
  }

  /** Returns true if the ticket already stood for other work. */
  async enqueue(job: StoredJob, origin: TicketOrigin): Promise<boolean> {
    const earlier = await this.finder.earlierSubmission(job, origin);
    const stored =
      earlier ??
      (await this.connection.run(ticketOfJob(job), async (store) => {
        await store.add(job, this.delayOf(job));
        return origin.isOwnTicket ? (await store.get(job.ticket))?.data : undefined;
      }));
    if (stored && workOf(stored) !== workOf(job)) return true;
    this.announce(job);
    return false;
  }

  private delayOf({ kind, ordered, startAt = 0 }: StoredJob): number {
    // An ordered job must take its place in line now. The worker puts it off until its time.
    if (ordered) return 0;
    // A deferred call has just failed, so its first run waits.
    return kind === 'method' ? Math.ceil(this.settings.retry.delay) : Math.max(0, startAt - Date.now());
  }

  /** The job goes to the outbox if there is one, and otherwise straight into a store that is in the same database. */
  private async submitInTransaction(
    job: StoredJob,
    origin: TicketOrigin,
    transaction: SqlQuery,
  ): Promise<void> {
    const { isOwnTicket } = origin;
    if (this.relay) return this.relay.insert({ ...job, isOwnTicket }, transaction);
    const { store } = this.connection;
    const refusal = `${job.name} cannot be submitted in a transaction`;
    if (!store.addInTransaction) {
      throw new ConfigurationError(
        `${refusal}, since the queue has no outbox; give ${this.settings.entry} outbox: { dialect, query }.`,
      );
    }
    const earlier = await this.finder.earlierSubmission(job, origin);
    const isReused = earlier
      ? workOf(earlier) !== workOf(job)
      : await store.addInTransaction(job, this.delayOf(job), transaction);
    if (isOwnTicket && isReused === undefined) {
      throw new ConfigurationError(
        `${refusal} under a ticket of your own, since \`transaction\` gave no rows; let it return the client's result.`,
      );
    }
    if (isOwnTicket && isReused) throw ticketReused();
    this.announce(job);
  }

  private announce(job: StoredJob): void {
    const [ticket, { name, requestId }] = [ticketOfJob(job), job];
    const { events } = this.host.runtime;
    signalIncident(this.host.runtime, { type: 'queued', operation: name, ticket: job.ticket });
    events.emit<AppEvent>({ type: 'queued', ticket, policy: name, operation: name, requestId });
  }
}
