// What is written to the database. A change here needs a new format, and the old ones must still be read.
import { createHash, randomUUID } from 'node:crypto';
import { classify, ConfigurationError, type ResilienceSnapshot } from '../../../core/src/index.js';
import { outsideCall } from '../../../core/src/internal.js';
import { read } from '../../../errors/src/internal.js';
import { cleanMessageOf } from '../../../nest/src/internal.js';
import type { SqlQuery } from '../../../tools/src/index.js';
import type { StoredJob } from '../journal/stored-job.js';
import type { OutboxOptions } from '../options/jobs.options.js';

const ROW_FORMAT = 1;

const SQL_BY_DIALECT = {
  postgres: {
    time: 'timestamptz not null default clock_timestamp()',
    text: 'text',
    oldestMs: 'cast(extract(epoch from clock_timestamp() - min(created_at)) * 1000 as float8)',
  },
  mysql: {
    time: 'timestamp(6) not null default current_timestamp(6)',
    text: 'longtext',
    oldestMs: 'timestampdiff(microsecond, min(created_at), now(6)) div 1000',
  },
};

export interface OutboxRow {
  readonly id: string;
  readonly job: string;
}

/** What a row's `job` holds, as JSON. */
export type OutboxJob = StoredJob & { readonly isOwnTicket?: boolean | undefined };

const digestOf = (text: string): string => createHash('sha256').update(text).digest('hex');

/** The outbox's statements. It reads without locks and deletes by id, so that it never holds up the app's transactions. */
export class OutboxTable {
  private readonly table: string;
  /** Apps with other prefixes may share the table. */
  private readonly queue: string;

  constructor(
    private readonly options: OutboxOptions,
    prefix: string,
  ) {
    this.table = options.table ?? 'breakwater_outbox';
    this.queue = digestOf(prefix);
  }

  /** Makes the table if it is missing. */
  async prepare(): Promise<void> {
    const { time, text } = SQL_BY_DIALECT[this.options.dialect];
    const create =
      `create table if not exists ${this.table} (id varchar(36) primary key, format int not null, ` +
      `queue varchar(64) not null, ticket varchar(64) not null, job ${text} not null, created_at ${time})`;
    const probe = (): Promise<unknown> => this.oldest(1).then(() => this.delete(['none']));
    try {
      await probe().catch(async () => {
        // Another process may be making it at this moment.
        await this.run(create, []).catch(() => undefined);
        await probe();
      });
    } catch (cause) {
      if (cause instanceof ConfigurationError || classify(cause).decision !== 'NON_RETRYABLE') throw cause;
      throw new ConfigurationError(
        `bullJobs: the outbox's table cannot be made or used (${cleanMessageOf(cause)}); run this, and let the app ` +
          `select, insert, update and delete there: ${create}`,
      );
    }
  }

  async insert(job: OutboxJob, transaction: SqlQuery): Promise<void> {
    // As ASCII, so that no character set of the database can change it.
    const json = JSON.stringify(job).replaceAll(
      /[^ -~]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    const sql = `insert into ${this.table} (id, format, queue, ticket, job) values (?, ${ROW_FORMAT}, ?, ?, ?)`;
    await transaction(this.withPlaceholders(sql), [randomUUID(), this.queue, digestOf(job.ticket), json]);
  }

  oldest(limit: number): Promise<OutboxRow[]> {
    return this.rows(`${this.selection} order by created_at limit ${limit}`, [this.queue]);
  }

  withTicket(ticket: string): Promise<OutboxRow[]> {
    return this.rows(`${this.selection} and ticket = ? order by created_at limit 100`, [
      this.queue,
      digestOf(ticket),
    ]);
  }

  async delete(ids: readonly string[]): Promise<void> {
    // MySQL would scan, and so lock, a small table for a list of ids.
    if (this.options.dialect === 'mysql')
      for (const id of ids) await this.run(`delete from ${this.table} where id = ?`, [id]);
    else if (ids.length > 0)
      await this.run(`delete from ${this.table} where id in (${ids.map(() => '?').join(', ')})`, [...ids]);
  }

  /** Keeps a row that cannot be read out of the way of the others. */
  async setAside(id: string): Promise<void> {
    await this.run(`update ${this.table} set format = 0 where id = ?`, [id]);
  }

  async backlog(): Promise<NonNullable<ResilienceSnapshot['outbox']>> {
    const sql = `select count(*) as backlog, ${SQL_BY_DIALECT[this.options.dialect].oldestMs} as oldest from ${this.table} where queue = ?`;
    const [row] = await this.rows<Record<string, unknown>>(sql, [this.queue]);
    return { backlog: Number(row!.backlog), oldestMs: Math.max(0, Math.round(Number(row!.oldest ?? 0))) };
  }

  private get selection(): string {
    return `select id, job from ${this.table} where queue = ? and format = ${ROW_FORMAT}`;
  }

  private async rows<Row>(sql: string, values: string[]): Promise<Row[]> {
    const result = await this.run(sql, values);
    // pg gives its rows in a result, and mysql2 beside their fields.
    const rows = [read(result, 'rows'), read(result, 0), result].find((each) => Array.isArray(each));
    if (rows) return rows as Row[];
    throw new ConfigurationError(
      'bullJobs: outbox.query must give the rows of a SELECT, as a list of objects.',
    );
  }

  private run(sql: string, values: string[]): Promise<unknown> {
    return outsideCall(async () => this.options.query(this.withPlaceholders(sql), values));
  }

  private withPlaceholders(sql: string): string {
    let count = 0;
    return this.options.dialect === 'postgres' ? sql.replaceAll('?', () => `$${++count}`) : sql;
  }
}
