import { detached } from '../../../core/src/index.js';
import type { NoteOwner } from '../../../core/src/internal.js';
import type { SqlQuery } from '../../../durable/src/index.js';
import { rowsOf } from '../../../durable/src/internal.js';
import {
  ConfigurationError,
  InfrastructureException,
  ProgrammingException,
} from '../../../errors/src/index.js';
import { readText, StoreTimeout } from '../../../platform/src/internal.js';
import type { Database } from '../connection/database.js';
import { hasSqlState, MISSING_SCHEMA, NO_PRIVILEGE } from '../connection/sql-state.js';
import { toStoredText } from '../connection/stored-text.js';
import { OTHER_DATABASE } from '../schema/job-tables.js';

// Values and results are text, which every client passes on as it is.
const BEGIN = 'select breakwater.begin_note($1, $2::text::json, $3::text::bigint[]) as answer';
const END = 'select breakwater.end_note($1, $2::text::tid, $3::text::bigint, $4)::text as answer';
const TRANSACTION_ID = 'select txid_current()::text as answer';
/** Passes over a note that `begin_note` would soon delete and write anew. */
const EXISTS = `select 1 from breakwater.notes where name = $1
  and (queue is not null or record_key is not null or expires_at > now() + interval '1 minute')`;

const UNFINISHED_AT_COMMIT = '23503';
const KEEP_MS = 30 * 86_400_000;
const TIMEOUT_MS = 3_000;

export interface NewNote {
  readonly state: 'new';
  readonly transactionId: string;
  readonly place: string;
}

export interface FoundNote {
  readonly state: 'found';
  readonly transactionId: string;
  /** Missing only where foreign keys are not checked, as under `session_replication_role`. */
  readonly result: string | null;
  readonly writer: string;
}

type Begun = NewNote | FoundNote | { readonly state: 'used' };

interface NoteToBegin {
  readonly name: string;
  readonly owner: NoteOwner;
  readonly writer: string;
  /** The transactions in which this run has used the name. */
  readonly earlier: readonly string[];
}

/** The statements of a note. They run in the app's transaction and context, so the ledger takes them for its writes. */
export class NoteStatements {
  private readonly timeout = new StoreTimeout(TIMEOUT_MS);
  private databaseId: string | undefined;

  constructor(
    private readonly database: Database,
    private readonly prefix: string,
  ) {}

  async begin(transaction: SqlQuery, { name, owner, writer, earlier }: NoteToBegin): Promise<Begun> {
    const databaseId = (this.databaseId ??= await this.readDatabaseId());
    const { record, job } = owner;
    const note = {
      name,
      writer,
      prefix: this.prefix,
      keepMs: (record ?? job)?.keepMs ?? KEEP_MS,
      ...(record && { recordOwner: record.user ?? '', recordKey: record.key }),
      ...(job && {
        queue: toStoredText(job.queue),
        job: JSON.stringify({ ticket: job.ticket, key: job.key }),
      }),
    };
    try {
      const values = [databaseId, JSON.stringify(note), `{${earlier.join()}}`];
      return JSON.parse(answerIn(await transaction(BEGIN, values))) as Begun;
    } catch (error) {
      throw this.explain(error);
    }
  }

  /** Stores the result or, with none, deletes the note. Returns false if the note's transaction is over. */
  async end(
    transaction: SqlQuery,
    name: string,
    { place, transactionId }: NewNote,
    result = '',
  ): Promise<boolean> {
    return answerIn(await transaction(END, [name, place, transactionId, result])) === 'true';
  }

  /** Returns false if the note's transaction is over. */
  async isStillOpen(transaction: SqlQuery, { transactionId }: NewNote): Promise<boolean> {
    return answerIn(await transaction(TRANSACTION_ID, [])) === transactionId;
  }

  /** Asks outside the app's transaction: under SERIALIZABLE, a read of the index there would fail unrelated ones. */
  async exists(name: string): Promise<boolean> {
    return (await this.readOutside(EXISTS, [name])).length > 0;
  }

  private async readDatabaseId(): Promise<string> {
    const [row] = await this.readOutside<{ id: string }>('select breakwater.database_id() as id', []);
    return row!.id;
  }

  /** Also waits for the schema. Without `detached`, the ledger would see a wait that nothing explains. */
  private readOutside<Row extends object>(sql: string, values: string[]): Promise<Row[]> {
    const { database } = this;
    return detached(() =>
      this.timeout.run(
        () => database.query<Row>(sql, values, { isRepeatable: true }),
        (problem, cause) =>
          cause instanceof ConfigurationError
            ? cause
            : new InfrastructureException('SERVICE_UNAVAILABLE', `runOnce: ${database.server} ${problem}`, {
                retryable: true,
                delivery: 'not-sent',
                cause,
              }),
      ),
    );
  }

  private explain(error: unknown): unknown {
    if (hasSqlState(error, [UNFINISHED_AT_COMMIT])) return outsideTransaction();
    if (hasSqlState(error, [NO_PRIVILEGE]))
      return new ConfigurationError(
        "runOnce: the transaction's user may not write the note; grant it USAGE on the schema breakwater, and " +
          'SELECT, INSERT, UPDATE and DELETE on all its tables.',
      );
    if (!hasSqlState(error, [OTHER_DATABASE, MISSING_SCHEMA])) return error;
    // The schema may have been made anew, with another id.
    this.databaseId = undefined;
    return new ConfigurationError(
      `runOnce: the transaction is on another database than postgresStore, which is in ${this.database.server}; ` +
        "point its `connection` at the transaction's database.",
    );
  }
}

export const outsideTransaction = (): Error =>
  new ProgrammingException(
    'runOnce was called outside a transaction; its first argument must run SQL in the transaction that the work uses.',
  );

function answerIn(result: unknown): string {
  const answer = readText(rowsOf(result)?.[0], 'answer');
  if (answer !== undefined) return answer;
  throw new ProgrammingException(
    "runOnce got no rows from its first argument; return the client's result, and with Prisma use $queryRawUnsafe.",
  );
}
