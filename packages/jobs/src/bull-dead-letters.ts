import { ApplicationException } from '../../core/src/index.js';
import { parseOptions, settingsObject, wholeNumber } from '../../core/src/internal.js';
import { type DeadLetter, DeadLetters } from '../../nest/src/index.js';
import type { StoredFailure } from '../../nest/src/internal.js';
import type { BullJob, BullQueue } from './bull-queue.js';
import type { QueueDeadline } from './deadline.js';
import { unbox } from './stored-job.js';

const pageSchema = settingsObject({ offset: wholeNumber(0), limit: wholeNumber(1) });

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
    private readonly bull: BullQueue,
    private readonly deadline: QueueDeadline,
  ) {
    super();
  }

  async list(page: Parameters<DeadLetters['list']>[0] = {}): Promise<DeadLetter[]> {
    const { offset = 0, limit = 1_000 } = parseOptions(pageSchema, page, 'DeadLetters.list');
    return this.deadline.ask(undefined, async () => {
      const jobs: (BullJob | undefined)[] = await this.bull.queue.getFailed(offset, offset + limit - 1);
      return Promise.all(jobs.filter((job) => job !== undefined).map((job) => this.letterOf(job)));
    });
  }

  count(): Promise<number> {
    return this.deadline.ask(undefined, () => this.bull.queue.getFailedCount());
  }

  replay(id: string): Promise<void> {
    return this.withDead(id, async (job) => {
      const journal = await this.bull.journal(job.id!);
      if (journal.death && !journal.death.isReplayed)
        await journal.append({ type: 'replayed', death: journal.death.index });
      // If it is no longer dead, another replay got there first.
      await job
        .retry('failed')
        .catch(async (error: unknown) => ((await job.isFailed()) ? Promise.reject(error) : undefined));
    });
  }

  discard(id: string): Promise<void> {
    return this.withDead(id, (job) => job.remove());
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
    const { death } = await this.bull.journal(job.id!);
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
      result: death?.result,
      requestId,
      diedAt,
    };
  }
}
