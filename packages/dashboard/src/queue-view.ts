import { Inject, Injectable } from '@nestjs/common';
import { type DeadLetter, DeadLetters, ResilienceService } from '../../module/src/index.js';
import type { DeadLetterRow, JobRow, QueueStatus } from './api/payload.js';
import type { PageQuery } from './page-query.js';
import { RefreshingCache } from './refreshing-cache.js';

const PAGE_SIZE = 20;
const MIN_TICKET_PREFIX = 4;

/** Has no tickets if the search failed. */
interface Found {
  readonly tickets?: readonly string[];
}

/** What the page shows of the queue. */
@Injectable()
export class QueueView {
  private readonly views = new RefreshingCache<QueueStatus>(900, { isAway: true });
  /** A search reads thousands of jobs, so only the states of what it found are read each second. */
  private readonly searches = new RefreshingCache<Found>(10_000, {});
  /** Read once, since a snapshot walks every circuit and pool. */
  private hasQueue: boolean | undefined;

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(DeadLetters) private readonly deadLetters: DeadLetters,
  ) {}

  async read({ search, verbatim, page, followed, revision }: PageQuery): Promise<QueueStatus | undefined> {
    this.hasQueue ??= this.resilience.snapshot().hasQueue;
    if (!this.hasQueue) return undefined;
    const found = search ? await this.searches.read(search, () => this.search(search)) : { tickets: [] };
    const tickets = search ? [...new Set([search, verbatim, ...(found?.tickets ?? [])])] : undefined;
    const view = await this.views.read([tickets, page, followed, revision], () =>
      this.readQueue(tickets, page, followed),
    );
    return { ...view, isAsking: !view || !found, ...(found && !found.tickets && { isAway: true }) };
  }

  private async search(text: string): Promise<Found> {
    const tickets = await Promise.all([
      text.length < MIN_TICKET_PREFIX ? [] : this.resilience.findTickets(text),
      this.resilience.findTicketsOfRequest(text),
    ]);
    return { tickets: tickets.flat() };
  }

  private async readQueue(
    found: readonly string[] | undefined,
    page: number,
    followed: readonly string[],
  ): Promise<QueueStatus> {
    const { deadLetters, resilience } = this;
    const [count, backlog, waiting, states] = await Promise.all([
      deadLetters.count(),
      resilience.countBacklog(),
      resilience.countWaitingJobs(),
      Promise.all([...new Set([...followed, ...(found ?? [])])].map((ticket) => this.readJob(ticket))),
    ]);
    // The last page may have been emptied.
    const offset = Math.min(page, Math.max(0, Math.ceil(count / PAGE_SIZE) - 1)) * PAGE_SIZE;
    const letters = found
      ? await Promise.all(found.map((ticket) => deadLetters.get(ticket)))
      : await deadLetters.list({ offset, limit: PAGE_SIZE });
    return {
      count,
      backlog,
      waiting,
      offset,
      page: offset / PAGE_SIZE,
      rows: letters.filter((letter) => letter !== undefined).map(rowOf),
      jobs: states
        .map((job) => ({
          ...job,
          isFound: !!found?.includes(job.ticket) && !!job.state && job.state !== 'dead',
        }))
        .filter(({ ticket, isFound }) => isFound || followed.includes(ticket)),
    };
  }

  private async readJob(ticket: string): Promise<JobRow> {
    const { state, waitingFor: wait, plan } = (await this.resilience.jobSummary(ticket)) ?? {};
    return {
      ticket,
      state,
      diedAt: state === 'dead' ? (await this.deadLetters.get(ticket))?.diedAt : undefined,
      waitingFor: wait && { reason: wait.reason, step: wait.step, until: wait.until },
      plan: plan && { status: plan.status, steps: Object.entries(plan.steps) },
    };
  }
}

/** Copies field by field, so that no input or result can reach the page. */
function rowOf({
  id,
  name,
  step,
  diedAt,
  requestId,
  mayHaveHappened,
  reason,
  error: { code, message },
}: DeadLetter): DeadLetterRow {
  return { id, name, step, diedAt, requestId, mayHaveHappened, reason, code, message };
}
