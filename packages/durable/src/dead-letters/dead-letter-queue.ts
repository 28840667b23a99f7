import { randomUUID } from 'node:crypto';
import { ApplicationException } from '../../../errors/src/index.js';
import { toBoundedJson } from '../../../errors/src/internal.js';
import { name, parseOptions, settingsObject, wholeNumber } from '../../../options/src/internal.js';
import type { QueueConnection } from '../journal/queue-connection.js';
import type { StoredFailure } from '../journal/stored-failure.js';
import { ticketOfJob } from '../store/job-id.js';
import type { JobRecord } from '../store/job-store.js';
import { unbox } from '../store/stored-job.js';
import { causeOfDeath, replayEntry, resolveEntry } from './cause-of-death.js';
import type { DeadLetter, DeadLetterPage } from './dead-letter.js';

const pageSchema = settingsObject({ offset: wholeNumber(0), limit: wholeNumber(1), requestId: name });

const MAX_SEARCHED = 10_000;
const SEARCHED_AT_ONCE = 200;

/** For a job that its store or a person failed, without our worker. */
export const FAILED_FROM_OUTSIDE: StoredFailure = {
  name: 'Error',
  message: 'The job was failed from outside',
  kind: 'system',
  delivery: 'unknown',
  status: 500,
  code: 'INTERNAL_ERROR',
  publicMessage: 'Internal server error',
};

const unknownDeadLetter = (): Error =>
  new ApplicationException('UNKNOWN_DEAD_LETTER', 'There is no dead letter with that id', { status: 404 });

const notInDoubt = (): Error =>
  new ApplicationException('NOT_IN_DOUBT', 'The dead letter has no step in doubt; replay or discard it', {
    status: 409,
  });

/** Lists, replays, resolves and discards the store's dead jobs. */
export class DeadLetterQueue {
  constructor(
    private readonly connection: QueueConnection,
    private readonly maxBytes: number,
  ) {}

  async list(page: DeadLetterPage = {}): Promise<DeadLetter[]> {
    const { offset = 0, limit = 1_000, requestId } = parseOptions(pageSchema, page, 'DeadLetters.list');
    const jobs =
      requestId === undefined
        ? await this.page(offset, limit)
        : (await this.search(requestId)).slice(offset, offset + limit);
    return this.connection.run(undefined, () => Promise.all(jobs.map((job) => this.letterOf(job))));
  }

  get(id: string): Promise<DeadLetter | undefined> {
    return this.connection.run(id, async () => {
      const job = await this.find(id);
      return job && this.letterOf(job);
    });
  }

  count(): Promise<number> {
    return this.connection.run(undefined, (store) => store.count(['dead']));
  }

  replay(id: string): Promise<void> {
    return this.withDead(id, async (job) => {
      const journal = await this.connection.journalOf(job);
      const [death, entry] = [journal.death?.index ?? -1, replayEntry(journal)];
      if (entry) await journal.append(entry);
      return (await this.requeue(job)) && !journal.resolutions.has(death) ? undefined : unknownDeadLetter();
    });
  }

  async resolve(id: string, result?: unknown): Promise<void> {
    const [stored, by] = [this.toStored(result), randomUUID()];
    await this.withDead(id, async (job) => {
      const journal = await this.connection.journalOf(job);
      const death = journal.death?.index ?? -1;
      if (!journal.death?.isOver) {
        const entry = resolveEntry(journal, stored, by);
        if (!entry) return (await this.find(id)) ? notInDoubt() : unknownDeadLetter();
        await journal.append(entry);
      }
      return (await this.requeue(job)) && journal.resolutions.get(death) === by
        ? undefined
        : unknownDeadLetter();
    });
  }

  discard(id: string): Promise<void> {
    return this.withDead(id, async (job) => {
      await job.remove();
      // A store removes only a job that is still dead. One that is there under this ticket again is other work.
      const left = await this.connection.store.get(job.data.ticket);
      return left && left.data.idempotencyKey === job.data.idempotencyKey ? unknownDeadLetter() : undefined;
    });
  }

  /**
   * Also for whoever came second, since the first one's process may have died before this. Returns false if the job
   * has been discarded.
   */
  private async requeue(job: JobRecord): Promise<boolean> {
    return (await job.requeue()) || (await this.connection.store.stateOf(job.data.ticket)) !== undefined;
  }

  /** As a tool's result is kept. One that is too large is refused, since the person can still give less. */
  private toStored(result: unknown): unknown {
    const { value, isCut } = toBoundedJson(result, this.maxBytes);
    if (!isCut) return result === null ? null : value;
    const message = `The result is over ${this.maxBytes} bytes, and cannot be kept`;
    throw new ApplicationException('PAYLOAD_TOO_LARGE', message, { status: 413 });
  }

  private async find(id: string): Promise<JobRecord | undefined> {
    const { store } = this.connection;
    return (await store.stateOf(String(id))) === 'dead' ? store.get(String(id)) : undefined;
  }

  private page(offset: number, limit: number): Promise<JobRecord[]> {
    return this.connection.run(undefined, (store) => store.listDead(offset, limit));
  }

  private async search(requestId: string): Promise<JobRecord[]> {
    const found: JobRecord[] = [];
    for (let offset = 0; offset < MAX_SEARCHED; offset += SEARCHED_AT_ONCE) {
      const jobs = await this.page(offset, SEARCHED_AT_ONCE);
      if (jobs.length === 0) break;
      found.push(...jobs.filter(({ data }) => data.requestId === requestId));
    }
    return found;
  }

  /** `act` returns its refusal, since what it throws is taken for a failure of the store. */
  private async withDead(id: string, act: (job: JobRecord) => Promise<Error | undefined>): Promise<void> {
    const refusal = await this.connection.run(id, async () => {
      const job = await this.find(id);
      if (!job) return unknownDeadLetter();
      return act(job).catch(async (error: unknown) => {
        // A store may refuse a job that someone else has just removed or queued.
        if (await this.find(id)) throw error;
        return unknownDeadLetter();
      });
    });
    if (refusal) throw refusal;
  }

  private async letterOf(job: JobRecord): Promise<DeadLetter> {
    const journal = await this.connection.journalOf(job);
    const { death } = journal;
    const { ticket: id, kind, name, requestId, tenant } = job.data;
    const args = Array.isArray(job.data.args) ? unbox(job.data.args) : [];
    const diedAt = new Date(death?.at ?? job.changedAt).toISOString();
    return {
      id,
      ...(typeof tenant === 'string' && { tenant, ticket: ticketOfJob(job.data) }),
      kind,
      name,
      input: args[0],
      args,
      error: death?.failure ?? FAILED_FROM_OUTSIDE,
      ...causeOfDeath(journal),
      result: death?.result,
      requestId,
      diedAt,
    };
  }
}
