import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ConfigurationError,
  ProgrammingException,
  type ResilienceSnapshot,
} from '../../../core/src/index.js';
import { runInScope } from '../../../core/src/internal.js';
import { type AppServices, cleanMessageOf } from '../../../nest/src/internal.js';
import { waitAtMost } from '../../../platform/src/internal.js';
import type { StoredJob } from '../journal/stored-job.js';
import type { OutboxJob, OutboxRow, OutboxTable } from './outbox-table.js';

const BATCH = 100;
const POLL_MS = 200;
const AFTER_FAILURE_MS = 1_000;
const MEASURE_EVERY_MS = 2_000;
const LAST_BATCH_MS = 3_000;

/** Stores a job. With `isOwnTicket`, it says whether that ticket already stood for other work. */
type Enqueue = (job: StoredJob, isOwnTicket: boolean) => Promise<boolean>;

/** Moves committed rows to the queue. A row is deleted only once its job is stored, and a second copy of a job is never run. */
export class OutboxRelay {
  backlog: ResilienceSnapshot['outbox'];
  private readonly stopping = new AbortController();
  private readonly loops: Promise<void>[] = [];
  private isPrepared = false;

  constructor(
    readonly table: OutboxTable,
    private readonly enqueue: Enqueue,
    private readonly app: AppServices,
  ) {}

  /** Rejects if the table is wrong. A database that is only down holds up no start. */
  async start(movesRows: boolean): Promise<void> {
    await this.prepare().catch((error: unknown) => {
      if (error instanceof ConfigurationError) throw error;
    });
    this.repeat(async () => ((this.backlog = await this.table.backlog()), MEASURE_EVERY_MS));
    if (movesRows)
      this.repeat(async () => ((await this.move(await this.table.oldest(BATCH))) === BATCH ? 0 : POLL_MS));
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await waitAtMost(LAST_BATCH_MS, Promise.all(this.loops));
  }

  /** For someone who asks about a ticket before its row has been moved. */
  async hurry(ticket: string): Promise<void> {
    await this.move(await this.table.withTicket(ticket));
  }

  private async prepare(): Promise<void> {
    if (!this.isPrepared) await this.table.prepare();
    this.isPrepared = true;
  }

  /** `step` gives the wait before the next. */
  private repeat(step: () => Promise<number>): void {
    const { signal } = this.stopping;
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        const waitMs = await this.prepare()
          .then(step)
          .catch((error: unknown) => this.warn(error));
        await sleep(waitMs, undefined, { signal, ref: false }).catch(() => undefined);
      }
    };
    this.loops.push(runInScope(undefined, loop));
  }

  private warn(error: unknown): number {
    this.app.runtime.warnings.everyMinute(
      'outbox',
      () => `The outbox's jobs are waiting: ${cleanMessageOf(error)}.`,
    );
    return AFTER_FAILURE_MS;
  }

  private async move(rows: readonly OutboxRow[]): Promise<number> {
    const moved = await Promise.all(rows.map(async (row) => ((await this.queue(row)) ? [row.id] : [])));
    await this.table.delete(moved.flat());
    return rows.length;
  }

  private async queue({ id, job: json }: OutboxRow): Promise<boolean> {
    const read = jobIn(json);
    if (!read) {
      await this.table.setAside(id);
      this.app.reporter.alert(
        new ProgrammingException('Its job is not as we wrote it'),
        `The outbox's row ${id}, now set aside,`,
      );
      return false;
    }
    const { isOwnTicket = false, ...job } = read;
    const outbox = { row: id, copy: randomUUID() };
    // Its caller cannot be told any more, so it becomes a dead letter, under a ticket of its own.
    if (await this.enqueue({ ...job, outbox }, isOwnTicket))
      await this.enqueue({ ...job, ticket: id, outbox: { ...outbox, reusesTicket: true } }, false);
    return true;
  }
}

function jobIn(json: string): OutboxJob | undefined {
  try {
    const job = JSON.parse(json) as OutboxJob;
    return typeof job.ticket === 'string' && typeof job.name === 'string' ? job : undefined;
  } catch {
    return undefined;
  }
}
