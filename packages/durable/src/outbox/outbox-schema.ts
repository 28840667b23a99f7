import { classify, ConfigurationError } from '../../../errors/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { OutboxOptions } from '../options/jobs.options.js';
import type { OutboxDatabase } from './outbox-database.js';

/** The columns of each index: one for the oldest rows of a queue, and one for the rows of a ticket. */
const INDEXES = ['queue, format, created_at', 'ticket'];

const SQL_BY_DIALECT = {
  postgres: {
    time: 'timestamptz not null default clock_timestamp()',
    text: 'text',
    echo: 'select cast(? as text) as echo',
    placeholders: '$1, $2',
    // A constraint is the only index that PostgreSQL makes in the same statement as its table.
    index: (columns: string) => `unique (${columns}, id)`,
    addIndex: (table: string, columns: string) => `create index concurrently on ${table} (${columns});`,
    listIndexes: (table: string) =>
      `select split_part(pg_get_indexdef(indexrelid), '(', 2) as names from pg_index ` +
      `where indisvalid and indrelid = to_regclass('${table}')`,
  },
  mysql: {
    time: 'timestamp(6) not null default current_timestamp(6)',
    text: 'longtext',
    echo: 'select ? as echo',
    placeholders: '?',
    index: (columns: string) => `index (${columns})`,
    addIndex: (table: string, columns: string) =>
      `alter table ${table} add index (${columns}), algorithm = inplace, lock = none;`,
    listIndexes(table: string) {
      const [name, schema] = table.split('.').toReversed();
      return (
        `select group_concat(column_name order by seq_in_index separator ', ') as names ` +
        `from information_schema.statistics where table_name = '${name}' ` +
        `and table_schema = ${schema ? `'${schema}'` : 'database()'} group by index_name`
      );
    },
  },
};

/** Makes the outbox's table, and says what is wrong with one that exists. */
export class OutboxSchema {
  private readonly sql: (typeof SQL_BY_DIALECT)[OutboxOptions['dialect']];

  constructor(
    private readonly database: OutboxDatabase,
    private readonly dialect: OutboxOptions['dialect'],
    private readonly table: string,
  ) {
    this.sql = SQL_BY_DIALECT[dialect];
  }

  /** Makes the table if it is missing. A `ConfigurationError` means that waiting will not help. */
  async prepare(): Promise<void> {
    await this.checkQuery();
    const { time, text, index } = this.sql;
    const create =
      `create table if not exists ${this.table} (id varchar(36) primary key, format int not null, ` +
      `queue varchar(64) not null, ticket varchar(64) not null, job ${text} not null, created_at ${time}, ` +
      `${INDEXES.map(index).join(', ')})`;
    try {
      await this.probe().catch(async () => {
        // Another process may be making it at this moment, so only the next probe tells a lasting failure.
        await this.database
          .run(create)
          .catch((cause: unknown) => isPermanent(cause) || Promise.reject(cause));
        await this.probe();
      });
    } catch (cause) {
      throw this.explain(
        cause,
        "the outbox's table cannot be made or used",
        `run this, and let the app select, insert, update and delete there: ${create}`,
      );
    }
  }

  /** A write that changes nothing. It fails on a read-only node, where reads still work. */
  async checkWritable(): Promise<void> {
    await this.database.run(`delete from ${this.table} where id = ?`, ['none']);
  }

  /**
   * The statements that add the indexes that the table lacks. We do not run them: a build holds one of the app's
   * connections until every older transaction has ended, and on MySQL new writers wait behind it meanwhile.
   */
  async missingIndexes(): Promise<string[]> {
    const found = await this.database.rows<{ names: unknown }>(this.sql.listIndexes(this.table));
    return INDEXES.filter((columns) => !found.some(({ names }) => String(names).startsWith(columns))).map(
      (columns) => this.sql.addIndex(this.table, columns),
    );
  }

  private async probe(): Promise<void> {
    const columns = 'id, format, queue, ticket, job, created_at';
    await this.database.rows(`select ${columns} from ${this.table} where id = ?`, ['none']);
    await this.checkWritable();
  }

  /** These statements name no table, so that a wrong login or a wrong `query` is not blamed on ours. */
  private async checkQuery(): Promise<void> {
    await this.database.rows('select 1 as one').catch((cause: unknown) => {
      throw this.explain(
        cause,
        'outbox.query cannot run "select 1"',
        'check that function and its connection',
      );
    });
    try {
      const [row] = await this.database.rows<{ echo?: unknown }>(this.sql.echo, ['value']);
      if (String(row?.echo) !== 'value') throw new TypeError('another value came back');
    } catch (cause) {
      throw this.explain(
        cause,
        `outbox.query does not fill in placeholders, which are ${this.sql.placeholders} in the dialect "${this.dialect}"`,
        'check the dialect, and pass the values on. Knex on PostgreSQL wants ?, so give it ' +
          "(sql, values) => knex.raw(sql.replace(/\\$\\d+/g, '?'), values)",
      );
    }
  }

  /** Only a permanent failure is a configuration error. An outage stays what it is. */
  private explain(cause: unknown, problem: string, fix: string): unknown {
    if (cause instanceof ConfigurationError || !isPermanent(cause)) return cause;
    return this.database.configurationError(`${problem} (${cleanMessageOf(cause)}); ${fix}`);
  }
}

const isPermanent = (error: unknown): boolean => classify(error).decision === 'NON_RETRYABLE';
