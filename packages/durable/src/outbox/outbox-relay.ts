import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ResilienceSnapshot } from '../../../core/src/index.js';
import { ConfigurationError, ProgrammingException } from '../../../errors/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { now, PendingWork, waitAtMost } from '../../../platform/src/internal.js';
import type { SqlQuery } from '../options/jobs.options.js';
import type { AppServices } from '../steps/app-services.js';
import { idOfTicket } from '../store/job-id.js';
import { QueueTimeout } from '../store/queue-timeout.js';
import { groupOf, type StoredJob } from '../store/stored-job.js';
import type { OutboxJob, OutboxRow, OutboxTable } from './outbox-table.js';
import { runInRootContext } from './root-context.js';

const BATCH = 100;
const POLL_MS = 200;
/** The outbox is idle when this process has written or seen no row for this long. It then reads less often. */
const IDLE_AFTER_MS = 3_000;
const IDLE_POLL_MS = 1_000;
const IDLE_MEASURE_MS = 5_000;
const AFTER_FAILURE_MS = 1_000;
const MEASURE_EVERY_MS = 2_000;
const MEASURE_AT_LEAST_EVERY_MS = 15_000;
/** Counting reads every row, so a long backlog is counted less often. */
const PAUSE_PER_COUNTING_MS = 20;
const START_WITHIN_MS = 5_000;
const LAST_BATCH_MS = 3_000;

/** Stores a job. With `isOwnTicket`, it returns true if that ticket already stood for other work. */
type Enqueue = (job: StoredJob, isOwnTicket: boolean) => Promise<boolean>;

/** Moves committed rows to the queue. A row is deleted only once its job is stored, and a second copy of a job is never run. */
export class OutboxRelay {
  backlog: ResilienceSnapshot['outbox'];
  private readonly stopping = new AbortController();
  private readonly loops = new PendingWork();
  /** Separate from the queue's, so that a silent database does not use up the waits that the job store is allowed. */
  private readonly timeout = new QueueTimeout();
  private busyAt = now();
  private preparing: Promise<void> | undefined;

  constructor(
    private readonly table: OutboxTable,
    private readonly enqueue: Enqueue,
    private readonly app: AppServices,
  ) {
    table.database.onSlow = (problem) => this.warn('outbox is slow', problem);
  }

  /** Rejects if the table or `query` is wrong. A database that is only down or silent does not stop the start. */
  async start(movesRows: boolean): Promise<void> {
    await waitAtMost(START_WITHIN_MS, this.prepare()).catch((error: unknown) => {
      if (error instanceof ConfigurationError) throw error;
    });
    this.repeat(() => this.measure(), IDLE_MEASURE_MS);
    if (movesRows) this.repeat(() => this.moveBatch(), IDLE_POLL_MS);
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.loops.drain(LAST_BATCH_MS);
    this.table.database.abortStatements();
  }

  async insert(job: OutboxJob, transaction: SqlQuery): Promise<void> {
    await this.table.insert(job, transaction);
    this.busyAt = now();
  }

  /** Moves a ticket's rows now, for someone who asks about it before their turn. An error names `asked`. */
  async flushTicket(ticket: string, asked: string): Promise<void> {
    const read = (): Promise<OutboxRow[]> => this.timeout.run(asked, () => this.table.withTicket(ticket));
    let rows = await read();
    // An ordered job must not pass the rows before it, so those are moved too.
    while (rows.some((row) => parseJob(row.job)?.ordered)) {
      await this.timeout.run(asked, () => this.moveBatch());
      rows = await read();
    }
    const ids = await this.queueAll(rows);
    // The jobs are stored by now, and a row that stays does no harm.
    await this.timeout
      .run(ticket, () => this.table.delete(ids))
      .catch((error: unknown) => this.warn('outbox', error));
  }

  private prepare(): Promise<void> {
    return (this.preparing ??= this.table.schema.prepare().then(
      () => this.warnOfMissingIndexes(),
      (error: unknown) => {
        this.preparing = undefined;
        throw error;
      },
    ));
  }

  private async warnOfMissingIndexes(): Promise<void> {
    // The outbox works without them, so a catalogue that cannot be read stops nothing.
    const statements = await this.table.schema.missingIndexes().catch(() => []);
    if (statements.length === 0) return;
    this.app.runtime.warnings.once(
      'outbox indexes',
      () =>
        "The outbox's table lacks an index, so it slows down as its backlog grows. " +
        `Run each statement by itself, outside a transaction; writes go on during the build: ${statements.join(' ')}`,
    );
  }

  /** `step` gives the wait before the next. While the outbox is idle, the wait goes on until `idleWaitMs`. */
  private repeat(step: () => Promise<number>, idleWaitMs: number): void {
    const { signal } = this.stopping;
    const pause = (ms: number): Promise<void> =>
      sleep(ms, undefined, { signal, ref: false }).catch(() => undefined);
    const loop = async (): Promise<void> => {
      while (!signal.aborted) {
        let waitMs = AFTER_FAILURE_MS;
        try {
          await this.table.database.pingAfterSilence();
          await this.prepare();
          waitMs = await step();
        } catch (error) {
          this.warn('outbox', error);
        }
        await pause(waitMs);
        for (; waitMs < idleWaitMs && now() - this.busyAt > IDLE_AFTER_MS; waitMs += POLL_MS)
          await pause(POLL_MS);
      }
    };
    void this.loops.add(runInRootContext(loop));
  }

  private warn(topic: string, error: unknown): void {
    this.busyAt = now();
    // Rows may be piling up unseen, so an earlier count of none no longer holds.
    if (this.backlog?.backlog === 0) this.backlog = undefined;
    this.app.runtime.warnings.everyMinute(
      topic,
      () => `The outbox's jobs are waiting: ${cleanMessageOf(error)}.`,
    );
  }

  private async measure(): Promise<number> {
    const startedAt = now();
    this.backlog = await this.table.backlog();
    if (this.backlog.backlog > 0) this.busyAt = now();
    const pauseMs = Math.min((now() - startedAt) * PAUSE_PER_COUNTING_MS, MEASURE_AT_LEAST_EVERY_MS);
    // A former primary shows no new rows, so only a write tells that we are still connected to it.
    await this.table.schema.checkWritable();
    return Math.max(MEASURE_EVERY_MS, pauseMs);
  }

  private async moveBatch(): Promise<number> {
    const rows = await this.table.oldest(BATCH);
    if (rows.length > 0) this.busyAt = now();
    await this.table.delete(await this.queueAll(rows));
    return rows.length >= BATCH ? 0 : POLL_MS;
  }

  /** Gives the ids of the rows whose jobs are stored. An ordered key's jobs are stored one after another. */
  private async queueAll(rows: readonly OutboxRow[]): Promise<string[]> {
    const lastOfGroup = new Map<string | undefined, Promise<unknown>>();
    const ids = rows.map(async ({ id, job: json }) => {
      const job = parseJob(json);
      const queue = (): Promise<boolean> => this.queue(id, job);
      const group = job?.ordered && groupOf(job);
      const isStored = lastOfGroup.get(group)?.then(queue) ?? queue();
      if (group) lastOfGroup.set(group, isStored);
      return (await isStored) ? [id] : [];
    });
    return (await Promise.all(ids)).flat();
  }

  private async queue(id: string, read: OutboxJob | undefined): Promise<boolean> {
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
      await this.enqueue(
        { ...job, ticket: idOfTicket(id, job.tenant), outbox: { ...outbox, reusesTicket: true } },
        false,
      );
    return true;
  }
}

function parseJob(json: string): OutboxJob | undefined {
  try {
    const job = JSON.parse(json) as OutboxJob;
    return typeof job.ticket === 'string' && typeof job.name === 'string' ? job : undefined;
  } catch {
    return undefined;
  }
}
