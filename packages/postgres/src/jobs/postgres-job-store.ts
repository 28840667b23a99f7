import { createHash } from 'node:crypto';
import type { SqlQuery } from '../../../durable/src/index.js';
import {
  type ClaimedJob,
  type Group,
  type JobConsumer,
  type JobRecord,
  type JobsSettings,
  type JobStore,
  type ParkedCounts,
  placementOf,
  QueueTimeout,
  type RunResult,
  type StoredJob,
  type StoreState,
  workOf,
} from '../../../durable/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import { waitAtMost } from '../../../platform/src/internal.js';
import { CLEAN_BATCH, Cleaner } from '../connection/cleaner.js';
import type { Database } from '../connection/database.js';
import { whyItForgets } from '../connection/durability.js';
import { fromStoredText, toStoredText } from '../connection/stored-text.js';
import { COUNT_PARKED, HAS_DEAD_HOLDER, HAS_FREE_SLOT } from './group-queries.js';
import { JobConnection } from './job-connection.js';
import { PostgresConsumer } from './postgres-consumer.js';
import { type JobRow, PostgresJobRecord } from './postgres-job.js';
import { ADD_JOB, addInTransaction } from './transactional-add.js';

const START_WITHIN_MS = 5_000;

/** A delayed job that is due, or one whose claim has lapsed, is ready before any worker has marked it so. */
const IS_IN: Readonly<Record<StoreState, string>> = {
  ready: "(state = 'ready' or state in ('delayed', 'claimed') and due_at <= now())",
  parked: "state = 'parked'",
  delayed: "state = 'delayed' and due_at > now()",
  claimed: "state = 'claimed' and due_at > now()",
  finished: "state = 'finished'",
  dead: "state = 'dead'",
};
const RECORD = `jobs.id, data, progress, outcome, date_part('epoch', changed_at) * 1000 as "changedAt"`;
const BY_TICKET =
  'breakwater.jobs join breakwater.job_states using (id) where jobs.queue = $1 and jobs.ticket = $2';
const LIST_DEAD = `select ${RECORD} from breakwater.jobs join (
    select * from breakwater.job_states where queue = $1 and state = 'dead' order by changed_at desc offset $2 limit $3
  ) page using (queue, ticket) order by changed_at desc`;
const FIRST_COPY = `insert into breakwater.outbox_copies as stored values ($1, $2, $3, breakwater.from_now($4))
  on conflict (queue, outbox_row) do update set expires_at = excluded.expires_at,
    first_copy = case when stored.expires_at > now() then stored.first_copy else excluded.first_copy end
  returning first_copy as copy`;
const CLEAN = `with copies as (
    delete from breakwater.outbox_copies where (queue, outbox_row) in (
      select queue, outbox_row from breakwater.outbox_copies where expires_at <= now()
      order by expires_at limit ${CLEAN_BATCH} for update skip locked
    ) returning 1
  )
  select (select count(*) from copies) + breakwater.delete_jobs(array(
    select id from breakwater.job_states
    where queue = $1 and state = 'finished' and changed_at <= now() - $2::float8 * interval '1 ms'
    order by changed_at limit ${CLEAN_BATCH} for update skip locked
  )) as count`;
/** A thousand years. PostgreSQL's times do not reach back much further. */
const MAX_KEEP_MS = 1_000 * 365 * 86_400_000;

type Settings = Pick<JobsSettings, 'queueName' | 'concurrency' | 'lockDuration' | 'keepFinishedFor'> & {
  readonly volatile?: boolean | undefined;
};

/** Keeps jobs in the tables of `job-tables.ts`, through a pool of our own. */
export class PostgresJobStore implements JobStore {
  private readonly connection: JobConnection;
  private readonly cleaner: Cleaner;
  private readonly timeout = new QueueTimeout();
  private databaseId: string | undefined;

  constructor(
    database: Database,
    private readonly settings: Settings,
    onError: (error: unknown) => void,
  ) {
    this.connection = new JobConnection(database, settings.queueName, onError);
    this.cleaner = new Cleaner(() => this.clean(), onError, settings.keepFinishedFor);
  }

  async check(): Promise<void> {
    await waitAtMost(START_WITHIN_MS, this.readDatabaseId());
    if (this.databaseId === undefined)
      throw new Error(`${this.connection.database.server} did not answer within ${START_WITHIN_MS} ms`);
    const problem = this.settings.volatile ? undefined : await whyItForgets(this.connection.database);
    if (problem)
      throw new ConfigurationError(
        `postgresJobs: ${problem}. To accept that risk, as in development, pass volatile: true.`,
      );
  }

  async add(job: StoredJob, delayMs: number): Promise<void> {
    await this.connection.query(`select ${ADD_JOB}`, [...this.valuesOf(job, delayMs), null]);
    this.connection.wakeConsumers();
  }

  async addInTransaction(
    job: StoredJob,
    delayMs: number,
    transaction: SqlQuery,
  ): Promise<boolean | undefined> {
    const { connection } = this;
    const databaseId = this.databaseId ?? (await this.timeout.run(job.ticket, () => this.readDatabaseId()));
    try {
      return await addInTransaction(
        transaction,
        [...this.valuesOf(job, delayMs), databaseId],
        connection.database.server,
      );
    } catch (error) {
      // The schema may have been made anew, with another id.
      if (error instanceof ConfigurationError) this.databaseId = undefined;
      throw error;
    } finally {
      connection.wakeConsumers();
    }
  }

  async get(ticket: string): Promise<JobRecord | undefined> {
    const [row] = await this.query<JobRow>(`select ${RECORD} from ${BY_TICKET}`, toStoredText(ticket));
    return row && new PostgresJobRecord(this.connection, row);
  }

  async readMany(tickets: readonly string[]): Promise<StoredJob[]> {
    const sql = 'select data from breakwater.jobs where queue = $1 and ticket = any($2)';
    const rows = await this.query<Pick<JobRow, 'data'>>(sql, tickets.map(toStoredText));
    return rows.map(({ data }) => JSON.parse(data) as StoredJob);
  }

  async stateOf(ticket: string): Promise<StoreState | undefined> {
    const sql = `select jobs.id, case when due_at <= now() then 'ready' else state end as state from ${BY_TICKET}`;
    const [job] = await this.query<{ id: number; state: StoreState }>(sql, toStoredText(ticket));
    if (job?.state !== 'parked') return job?.state;
    // A job that no worker has admitted yet may need nothing but a worker.
    return (await this.query(HAS_FREE_SLOT, job.id)).length > 0 ? 'ready' : 'parked';
  }

  async count(states: readonly StoreState[]): Promise<number> {
    const isInAny = ['false', ...states.map((state) => IS_IN[state])].join(' or ');
    const sql = `select count(*) from breakwater.job_states where queue = $1 and (${isInAny})`;
    return (await this.query<{ count: number }>(sql))[0]!.count;
  }

  async countParked(): Promise<ParkedCounts> {
    return (await this.query<ParkedCounts>(COUNT_PARKED))[0]!;
  }

  async hasDeadHolder({ name }: Group): Promise<boolean> {
    return (await this.query(HAS_DEAD_HOLDER, name)).length > 0;
  }

  async listTickets(state: StoreState, limit: number): Promise<string[]> {
    // The latest of the jobs that have ended are the ones that people look for.
    const order = state === 'finished' || state === 'dead' ? 'order by changed_at desc' : '';
    const sql = `select ticket from breakwater.job_states where queue = $1 and ${IS_IN[state]} ${order} limit $2`;
    return (await this.query<{ ticket: string }>(sql, limit)).map(({ ticket }) => fromStoredText(ticket));
  }

  async listDead(offset: number, limit: number): Promise<JobRecord[]> {
    const rows = await this.query<JobRow>(LIST_DEAD, offset, limit);
    return rows.map((row) => new PostgresJobRecord(this.connection, row));
  }

  async firstCopyOf(row: string, copy: string, keepMs: number): Promise<string> {
    return (await this.query<{ copy: string }>(FIRST_COPY, row, copy, keepMs))[0]!.copy;
  }

  consume(run: (job: ClaimedJob) => Promise<RunResult>): JobConsumer {
    this.cleaner.start();
    return new PostgresConsumer(this.connection, this.settings, run);
  }

  close(): Promise<void> {
    this.cleaner.stop();
    return this.connection.close();
  }

  /** `$1` is the queue. */
  private query<Row>(sql: string, ...values: unknown[]): Promise<Row[]> {
    return this.connection.query(sql, [this.connection.queue, ...values]);
  }

  private valuesOf(job: StoredJob, delayMs: number): string[] {
    const { connection } = this;
    const digest = createHash('sha256').update(workOf(job)).digest('base64url');
    const { priority, group } = placementOf(job);
    const { name = '', limit = 0, rank = priority, isOrdered = false } = group ?? {};
    return [
      connection.queue,
      toStoredText(job.ticket),
      digest,
      JSON.stringify(job),
      connection.takeHint(),
      ...[delayMs, priority, name, limit, rank, isOrdered].map(String),
    ];
  }

  private async readDatabaseId(): Promise<string> {
    const [row] = await this.connection.query<{ id: string }>('select breakwater.database_id() as id', []);
    return (this.databaseId = row!.id);
  }

  private async clean(): Promise<number> {
    const keepMs = Math.min(this.settings.keepFinishedFor, MAX_KEEP_MS);
    return (await this.query<{ count: number }>(CLEAN, keepMs))[0]!.count;
  }
}
