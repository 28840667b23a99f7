import { currentTenant, type Runtime } from '../../../core/src/internal.js';
import type { QueueConnection } from '../journal/queue-connection.js';
import type { OutboxRelay } from '../outbox/outbox-relay.js';
import { idOfTicket, ticketOfJob } from '../store/job-id.js';
import { type JobSummary, summaryOf } from './job-summary.js';
import type { JobStore, StoreState } from '../store/job-store.js';
import { type StoredJob, workOf } from '../store/stored-job.js';

const SEARCHED_STATES = ['dead', 'claimed', 'delayed', 'ready', 'parked', 'finished'] as const;
const MAX_SEARCHED = 10_000;
const READ_AT_ONCE = 100;
const MAX_FOUND = 20;

/** Where a ticket came from. One that is neither of these was derived from an idempotency key. */
export interface TicketOrigin {
  readonly isOwnTicket?: boolean | undefined;
  /** No earlier job can have it. */
  readonly isRandomTicket?: boolean | undefined;
}

/** Finds the job that a ticket or an id stands for. */
export class JobFinder {
  constructor(
    private readonly connection: QueueConnection,
    private readonly relay: OutboxRelay | undefined,
    private readonly runtime: Runtime,
  ) {}

  /** Finds only the current tenant's job, or one from before the app had tenants. */
  async aboutTicket<Answer>(
    given: string,
    command: (id: string, store: JobStore) => Promise<Answer | undefined>,
  ): Promise<Answer | undefined> {
    const ticket = String(given);
    const id = idOfTicket(ticket, currentTenant(this.runtime));
    if (id === ticket) return this.aboutIds([id], (store) => command(id, store));
    return this.aboutIds([ticket, id], async (store) => {
      const answer = await command(id, store);
      if (answer !== undefined) return answer;
      return (await jobFromBeforeTenants(store, ticket)) ? command(ticket, store) : undefined;
    });
  }

  /** A job that the queue does not know may still be in the outbox. An error names the first id. */
  async aboutIds<Answer>(
    ids: readonly [string, ...string[]],
    command: (store: JobStore) => Promise<Answer | undefined>,
  ): Promise<Answer | undefined> {
    const answer = await this.connection.run(ids[0], command);
    if (answer !== undefined || !this.relay) return answer;
    for (const id of ids) await this.relay.flushTicket(id, ids[0]);
    return this.connection.run(ids[0], command);
  }

  /** Setting `tenant` changes the id that a ticket leads to, and a ticket from before then must not run again. */
  async earlierSubmission(job: StoredJob, origin: TicketOrigin): Promise<StoredJob | undefined> {
    const ticket = ticketOfJob(job);
    if (origin.isRandomTicket || ticket === job.ticket) return undefined;
    const earlier = await this.connection.run(ticket, (store) => jobFromBeforeTenants(store, ticket));
    return earlier && (origin.isOwnTicket || workOf(earlier) === workOf(job)) ? earlier : undefined;
  }

  /** For an operator, who reaches every tenant's jobs. */
  summaryOf(id: string): Promise<JobSummary | undefined> {
    return this.aboutIds([String(id)], () => summaryOf(this.connection, String(id)));
  }

  stateOf(id: string): Promise<StoreState | undefined> {
    return this.aboutIds([id], (store) => store.stateOf(id));
  }

  idsIn(state: StoreState, limit: number): Promise<string[]> {
    return this.connection.run(undefined, (store) => store.listTickets(state, limit));
  }

  /** Reads one state at a time, so that no command keeps the store busy for long. */
  idsStartingWith(start: string): Promise<string[]> {
    return this.connection.run(undefined, async (store) => {
      const [wanted, found] = [String(start).toLowerCase(), new Set<string>()];
      for (const state of SEARCHED_STATES)
        for (const ticket of await store.listTickets(state, MAX_SEARCHED))
          if (ticket.toLowerCase().startsWith(wanted)) found.add(ticket);
      return [...found].slice(0, MAX_FOUND);
    });
  }

  /** No store has an index of request ids, so the jobs are read in small batches. */
  async idsOfRequest(requestId: string): Promise<string[]> {
    const [wanted, found] = [String(requestId).toLowerCase(), new Set<string>()];
    for (const state of SEARCHED_STATES) {
      const ids = await this.idsIn(state, MAX_SEARCHED);
      while (ids.length > 0 && found.size < MAX_FOUND) {
        const batch = ids.splice(0, READ_AT_ONCE);
        for (const job of await this.connection.run(undefined, (store) => store.readMany(batch)))
          if (job.requestId?.toLowerCase() === wanted) found.add(job.ticket);
      }
    }
    return [...found].slice(0, MAX_FOUND);
  }
}

/** The job that was stored under this ticket before the app had tenants. It may be any tenant's, so all find it. */
async function jobFromBeforeTenants(store: JobStore, ticket: string): Promise<StoredJob | undefined> {
  const job = (await store.get(ticket))?.data;
  return job && job.tenant === undefined && ticketOfJob(job) === ticket ? job : undefined;
}
