import type { ClaimedJob, JobLog, JobOutcome, JobRecord, StoredJob } from '../../../durable/src/internal.js';
import { RETURNING_STATE } from '../schema/job-groups.js';
import type { JobConnection } from './job-connection.js';

export interface JobRow {
  readonly id: number;
  readonly data: string;
  readonly progress: string | null;
  readonly outcome?: string | null;
  readonly changedAt: number;
}

const APPEND = 'select breakwater.append_job_lines($1, $2, $3) as length';
const READ = `select log_length as length,
  to_json(array(select line from breakwater.job_lines where job_id = $1 and number > $2 order by number)) as lines
  from breakwater.job_states where id = $1`;
/** Begins a statement that calls this one's rows `job`, and leaves a hint for the workers if the job has a group. */
const withHint = (statement: string): string => `with job as (${statement}), hint as (
  insert into breakwater.job_hints (queue, priority, job_group, turn)
  select queue, priority, job_group, case when state = 'parked' then turn end from job where job_group is not null)`;
const HINTED = 'id, queue, priority, job_group, state, turn';
const MAKE_READY = `${withHint(`update breakwater.job_states set state = ${RETURNING_STATE}, due_at = null, turn = default
  where id = $1 and state = $2 returning ${HINTED}`)} select pg_notify($3, '') from job`;
const FINISH_PARKED = `${withHint(`update breakwater.job_states
  set state = 'finished', outcome = $2, changed_at = clock_timestamp()
  where id = $1 and state = 'parked' returning ${HINTED}`)} select pg_notify($3, '') from job`;
const REMOVE = `${withHint(`select ${HINTED} from breakwater.job_states where id = $1 and state = 'dead' for update`)}
  select breakwater.delete_jobs(array[id]), pg_notify($2, '') from job`;
const IF_HELD = `where id = $1 and claim = $2 returning ${HINTED}`;
const RENEW = `update breakwater.job_states set due_at = breakwater.from_now($3) ${IF_HELD}`;
const DELAY = `${withHint(`update breakwater.job_states
  set state = 'delayed', claim = null, due_at = breakwater.from_now($3) ${IF_HELD}`)} select id from job`;
const SAVE_PROGRESS = `update breakwater.job_states set progress = $3 ${IF_HELD}`;

const fromJson = (json: string | null | undefined): unknown => (json ? JSON.parse(json) : undefined);

class PostgresJobLog implements JobLog {
  constructor(
    private readonly connection: JobConnection,
    private readonly id: number,
  ) {}

  async append(line: string): Promise<number> {
    const length = await this.write([line], null);
    if (length === undefined) throw new Error('The job has been removed');
    return length;
  }

  async write(lines: readonly string[], claim: string | null): Promise<number | undefined> {
    const [row] = await this.connection.queryUntilAnswered<{ length: number | null }>(APPEND, [
      this.id,
      claim,
      lines,
    ]);
    return row?.length ?? undefined;
  }

  async readFrom(index: number): ReturnType<JobLog['readFrom']> {
    type Read = Awaited<ReturnType<JobLog['readFrom']>>;
    const [row] = await this.connection.queryUntilAnswered<Read>(READ, [this.id, index]);
    return row ?? { lines: [], length: 0 };
  }
}

/** A job in PostgreSQL, as one reader sees it. It is known by its id, which a later job with its ticket does not share. */
export class PostgresJobRecord implements JobRecord {
  readonly id: number;
  readonly data: StoredJob;
  readonly progress: unknown;
  readonly outcome: JobOutcome | undefined;
  readonly changedAt: number;
  readonly log: PostgresJobLog;

  constructor(
    protected readonly connection: JobConnection,
    row: JobRow,
  ) {
    this.id = row.id;
    this.data = fromJson(row.data) as StoredJob;
    this.progress = fromJson(row.progress);
    this.outcome = fromJson(row.outcome) as JobOutcome | undefined;
    this.changedAt = Math.floor(row.changedAt);
    this.log = new PostgresJobLog(connection, row.id);
  }

  async wake(): Promise<void> {
    await this.makeReady('delayed').catch(this.connection.onError);
  }

  requeue(): Promise<boolean> {
    return this.makeReady('dead');
  }

  async finishParked(outcome: JobOutcome): Promise<void> {
    const { connection, id } = this;
    const rows = await connection.query(FINISH_PARKED, [id, JSON.stringify(outcome), connection.channel]);
    if (rows.length > 0) connection.wakeConsumers();
  }

  async remove(): Promise<void> {
    await this.connection.query(REMOVE, [this.id, this.connection.channel]);
    this.connection.wakeConsumers();
  }

  private async makeReady(from: 'delayed' | 'dead'): Promise<boolean> {
    const { connection, id } = this;
    const rows = await connection.query(MAKE_READY, [id, from, connection.channel]);
    if (rows.length > 0) connection.wakeConsumers();
    return rows.length > 0;
  }
}

/** A job that this process has claimed. Each change names the claim, so that a worker which lost it changes nothing. */
export class PostgresClaimedJob extends PostgresJobRecord implements ClaimedJob {
  readonly hadEmptyLog: boolean;

  constructor(
    connection: JobConnection,
    row: JobRow & { readonly logLength: number },
    readonly claim: string,
    private readonly lockDuration: number,
  ) {
    super(connection, row);
    this.hadEmptyLog = row.logLength === 0;
  }

  renew(): Promise<boolean> {
    return this.change(RENEW, this.lockDuration);
  }

  appendIfHeld(lines: readonly string[]): Promise<number | undefined> {
    return this.log.write(lines, this.claim);
  }

  async saveProgress(value: unknown): Promise<void> {
    await this.change(SAVE_PROGRESS, JSON.stringify(value));
  }

  async delayUntil(at: number): Promise<void> {
    // As a delay, since the database's clock may differ from ours.
    if (!(await this.change(DELAY, Math.max(at - Date.now(), 0))))
      throw new Error('The claim on the job has been lost');
  }

  private async change(sql: string, value: unknown): Promise<boolean> {
    return (await this.connection.query(sql, [this.id, this.claim, value])).length > 0;
  }
}
