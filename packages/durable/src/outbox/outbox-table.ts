// What is written to the database. A change here needs a new format, and the old ones must still be read.
import { createHash, randomUUID } from 'node:crypto';
import type { ResilienceSnapshot } from '../../../core/src/index.js';
import type { JobsSettings, OutboxOptions, SqlQuery } from '../options/jobs.options.js';
import { FORMATS, type StoredJob } from '../store/stored-job.js';
import { OutboxDatabase } from './outbox-database.js';
import { OutboxSchema } from './outbox-schema.js';

const OLDEST_MS_BY_DIALECT = {
  postgres: 'cast(extract(epoch from clock_timestamp() - min(created_at)) * 1000 as float8)',
  mysql: 'timestampdiff(microsecond, min(created_at), now(6)) div 1000',
};

export interface OutboxRow {
  readonly id: string;
  readonly job: string;
}

/** What a row's `job` holds, as JSON. `isOwnTicket` means that the user chose the ticket, and may have used it before. */
export type OutboxJob = StoredJob & { readonly isOwnTicket?: boolean | undefined };

const digestOf = (text: string): string => createHash('sha256').update(text).digest('hex');

/** The outbox's statements. It reads without locks and deletes by id, so that it never holds up the app's transactions. */
export class OutboxTable {
  readonly database: OutboxDatabase;
  readonly schema: OutboxSchema;
  private readonly table: string;
  /** Apps with other queues may share the table. */
  private readonly queue: string;

  constructor(
    private readonly options: OutboxOptions,
    { entry, queueName }: Pick<JobsSettings, 'entry' | 'queueName'>,
  ) {
    this.table = options.table ?? 'breakwater_outbox';
    this.queue = digestOf(queueName);
    this.database = new OutboxDatabase(options, entry);
    this.schema = new OutboxSchema(this.database, options.dialect, this.table);
  }

  /** The one statement that belongs to the caller's transaction, and so runs in its context and under its limits. */
  async insert(job: OutboxJob, transaction: SqlQuery): Promise<void> {
    // As ASCII, so that no character set of the database can change it.
    const json = JSON.stringify(job).replaceAll(
      /[^ -~]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    const sql = `insert into ${this.table} (id, format, queue, ticket, job) values (?, ${job.format}, ?, ?, ?)`;
    const values = [randomUUID(), this.queue, digestOf(job.ticket), json];
    await transaction(this.database.withPlaceholders(sql), values);
  }

  /** Up to `limit` rows of each format. */
  oldest(limit: number): Promise<OutboxRow[]> {
    return this.select('queue = ?', [this.queue], limit);
  }

  withTicket(ticket: string): Promise<OutboxRow[]> {
    // `concat` keeps the planner from the queue's index, with which it would read the whole backlog.
    return this.select("ticket = ? and concat(queue, '') = ?", [digestOf(ticket), this.queue], 100);
  }

  async delete(ids: string[]): Promise<void> {
    // MySQL would scan, and so lock, a small table for a list of ids.
    if (this.options.dialect === 'mysql')
      for (const id of ids) await this.database.run(`delete from ${this.table} where id = ?`, [id]);
    else if (ids.length > 0)
      await this.database.run(
        `delete from ${this.table} where id in (${ids.map(() => '?').join(', ')})`,
        ids,
      );
  }

  /** Keeps a row that cannot be read out of the way of the others. */
  async setAside(id: string): Promise<void> {
    await this.database.run(`update ${this.table} set format = 0 where id = ?`, [id]);
  }

  async backlog(): Promise<NonNullable<ResilienceSnapshot['outbox']>> {
    const sql = `select count(*) as backlog, ${OLDEST_MS_BY_DIALECT[this.options.dialect]} as oldest from ${this.table} where queue = ?`;
    const [row] = await this.database.rows<Record<string, unknown>>(sql, [this.queue]);
    return { backlog: Number(row!.backlog), oldestMs: Math.max(0, Math.round(Number(row!.oldest ?? 0))) };
  }

  private select(condition: string, values: string[], limit: number): Promise<OutboxRow[]> {
    // With stale statistics PostgreSQL expects fewer rows than the limit, and sorts them all. A limit that it cannot
    // see makes it read the index in order.
    const count = this.options.dialect === 'postgres' ? `(select ${limit})` : limit;
    // The index has the rows of each format in order, and not those of several.
    const parts = FORMATS.map(
      (format) =>
        `(select id, job, created_at from ${this.table} where ${condition} and format = ${format} order by created_at limit ${count})`,
    );
    return this.database.rows(
      `select id, job from (${parts.join(' union all ')}) as oldest order by created_at`,
      FORMATS.flatMap(() => values),
    );
  }
}
