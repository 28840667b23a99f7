import { ApplicationException } from '../../../core/src/index.js';
import { name, parseOptions, settingsObject, wholeNumber } from '../../../options/src/internal.js';
import type { BullConnection, BullJob } from '../bullmq/bull-connection.js';
import type { QueueDeadline } from '../bullmq/deadline.js';
import { type DeadLetter, DeadLetters, type StoredFailure } from '../dead-letters.js';
import { unbox } from '../journal/stored-job.js';
import { causeOfDeath, replayEntry } from './cause-of-death.js';

const pageSchema = settingsObject({ offset: wholeNumber(0), limit: wholeNumber(1), requestId: name });

const MOST_SEARCHED = 10_000;
const SEARCHED_AT_ONCE = 200;

/** For a job that BullMQ or a person failed, without our worker. */
export const UNEXPLAINED: StoredFailure = {
  name: 'Error',
  message: 'The job was failed from outside',
  kind: 'system',
  delivery: 'unknown',
  status: 500,
  code: 'INTERNAL_ERROR',
  publicMessage: 'Internal server error',
};

/** Dead letters are BullMQ's failed jobs. */
export class BullDeadLetters extends DeadLetters {
  constructor(
    private readonly bull: BullConnection,
    private readonly deadline: QueueDeadline,
  ) {
    super();
  }

  async list(page: Parameters<DeadLetters['list']>[0] = {}): Promise<DeadLetter[]> {
    const { offset = 0, limit = 1_000, requestId } = parseOptions(pageSchema, page, 'DeadLetters.list');
    const jobs =
      requestId === undefined
        ? await this.page(offset, limit)
        : (await this.search(requestId)).slice(offset, offset + limit);
    return this.deadline.ask(undefined, () => Promise.all(jobs.map((job) => this.letterOf(job))));
  }

  get(id: string): Promise<DeadLetter | undefined> {
    return this.deadline.ask(id, async () => {
      const job = await this.bull.job(String(id));
      return job && (await job.isFailed()) ? this.letterOf(job) : undefined;
    });
  }

  count(): Promise<number> {
    return this.deadline.ask(undefined, () => this.bull.queue.getFailedCount());
  }

  replay(id: string): Promise<void> {
    return this.withDead(id, async (job) => {
      const journal = await this.bull.journal(job);
      const entry = replayEntry(journal);
      if (entry) await journal.append(entry);
      // If it is no longer dead, another replay got there first.
      await job
        .retry('failed')
        .catch(async (error: unknown) => ((await job.isFailed()) ? Promise.reject(error) : undefined));
    });
  }

  discard(id: string): Promise<void> {
    return this.withDead(id, (job) => job.remove());
  }

  private async page(offset: number, limit: number): Promise<BullJob[]> {
    const jobs: (BullJob | undefined)[] = await this.deadline.ask(undefined, () =>
      this.bull.queue.getFailed(offset, offset + limit - 1),
    );
    return jobs.filter((job) => job !== undefined);
  }

  private async search(requestId: string): Promise<BullJob[]> {
    const found: BullJob[] = [];
    for (let offset = 0; offset < MOST_SEARCHED; offset += SEARCHED_AT_ONCE) {
      const jobs = await this.page(offset, SEARCHED_AT_ONCE);
      if (jobs.length === 0) break;
      found.push(...jobs.filter(({ data }) => data.requestId === requestId));
    }
    return found;
  }

  private async withDead(id: string, act: (job: BullJob) => Promise<void>): Promise<void> {
    const wasDead = await this.deadline.ask(id, async () => {
      const job = await this.bull.job(String(id));
      if (!job || !(await job.isFailed())) return false;
      await act(job);
      return true;
    });
    if (!wasDead)
      throw new ApplicationException('UNKNOWN_DEAD_LETTER', 'There is no dead letter with that id', {
        status: 404,
      });
  }

  private async letterOf(job: BullJob): Promise<DeadLetter> {
    const journal = await this.bull.journal(job);
    const { death } = journal;
    const { ticket: id, kind, name, requestId } = job.data;
    const args = Array.isArray(job.data.args) ? unbox(job.data.args) : [];
    const diedAt = new Date(death?.at ?? job.finishedOn ?? job.timestamp).toISOString();
    return {
      id,
      kind,
      name,
      input: args[0],
      args,
      error: death?.failure ?? UNEXPLAINED,
      ...causeOfDeath(journal),
      result: death?.result,
      requestId,
      diedAt,
    };
  }
}
