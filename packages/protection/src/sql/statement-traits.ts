import { FUNCTION_CALL, isWriting, type Statement } from '../../../ledger/src/internal.js';
import {
  type Dialect,
  LONGEST_READ,
  SqlReader,
  TextCache,
  tokenize,
} from '../../../watchers/src/internal.js';

type Tokens = readonly string[];

/** What a text of SQL means for its connection. */
export interface StatementTraits {
  /** A query that changes nothing, and that means the same on any connection. */
  readonly isRead: boolean;
  readonly mayWrite: boolean;
  /** It may leave something that later statements depend on, such as a setting or a temporary table. */
  readonly setsState: boolean;
  /** How many session locks it takes. Negative for those that it releases. */
  readonly locks: number;
  /** The same for the channels of LISTEN. */
  readonly listens: number;
  /** Whether a transaction is open after it, if it begins or ends one. */
  readonly leavesTransactionOpen: boolean | undefined;
  readonly makesTransactionReadOnly: boolean;
}

const READ_VERB = /^(select|with|values|table|show|explain|describe|desc)$/;
const STATE_VERB = /^(set|reset|use|prepare|declare|listen|load|handler|lock|xa)$/;
const TRANSACTION_SCOPE = /^(local|transaction|constraints)$/;
const TEMPORARY = /^(temp|temporary|pg_temp)$/;
/** These give what an earlier statement left on the connection. */
const SESSION_VALUE =
  /^(currval|lastval|last_insert_id|found_rows|row_count|connection_id|pg_backend_pid|@[^@].*)$/;
const SESSION_VARIABLE =
  /^@@(\w+\.)?(identity|insert_id|last_insert_id|last_gtid|warning_count|error_count)$/;
/** These may tell whether the transaction is read-only, as that of a resent read is. They are found in strings too. */
const TRANSACTION_MODE =
  /\b((transaction|tx)_read_only|in_transaction|pg_settings|current_setting\s*\(\s*\$|show\s+(all|(\w+\s+)?variables))/i;
const LOCK = /^(pg_(try_)?advisory_lock(_shared)?|get_lock)$/;
const UNLOCK = /^(pg_advisory_unlock(_shared)?|release_lock)$/;
const UNLOCK_ALL = /^(pg_advisory_unlock_all|release_all_locks)$/;
const ALL = -1e9;

/** Reads the traits of a text. Whatever it is not sure of writes, and leaves state behind. */
export class TraitsReader {
  private readonly statements: SqlReader;
  private readonly cache = new TextCache((text) => this.parse(text));

  constructor(private readonly dialect: Dialect) {
    this.statements = new SqlReader(dialect);
  }

  read(text: unknown): StatementTraits {
    return typeof text === 'string' && text.length <= LONGEST_READ ? this.cache.get(text) : UNREADABLE;
  }

  private parse(text: string): StatementTraits {
    const parts = tokenize(text, this.dialect);
    if (!parts) return UNREADABLE;
    const statements = this.statements.statementsOf(parts);
    const setsState = statements.some(runsUnknownCode) || parts.some((part) => this.setsState(part));
    const boundary = statements.findLast(({ kind }) => /^(begin|commit|rollback)$/.test(kind));
    const isPortable = parts.every(isPortableQuery) && !TRANSACTION_MODE.test(text);
    return {
      isRead: !setsState && isPortable && statements.every(({ kind }) => kind === 'read'),
      mayWrite: statements.some(isWriting),
      setsState,
      locks: parts.reduce((sum, part) => sum + this.locksIn(part), 0),
      listens: parts.reduce((sum, part) => sum + listensIn(part), 0),
      leavesTransactionOpen: boundary && boundary.kind === 'begin',
      makesTransactionReadOnly: parts.some(makesTransactionReadOnly),
    };
  }

  private setsState(tokens: Tokens): boolean {
    const [verb = '', second = ''] = tokens;
    const isPostgres = this.dialect === 'postgres';
    // In MySQL, LOCAL is another word for SESSION.
    if (verb === 'set') return isPostgres ? !TRANSACTION_SCOPE.test(second) : second !== 'transaction';
    if (STATE_VERB.test(verb)) return !(verb === 'lock' && isPostgres);
    return tokens.some(
      (token, at) =>
        (token === 'set_config' && !isLocalSetting(tokens, at)) ||
        (TEMPORARY.test(token) && (verb === 'create' || tokens[at - 1] === 'into')) ||
        (!isPostgres && /^@[^@]/.test(token)),
    );
  }

  private locksIn(tokens: Tokens): number {
    const [verb] = tokens;
    if (this.dialect === 'mysql' && (verb === 'lock' || verb === 'unlock')) return verb === 'lock' ? 1 : -1;
    if (discardsAll(tokens) || tokens.some((token) => UNLOCK_ALL.test(token))) return ALL;
    return tokens.reduce((sum, token) => sum + Number(LOCK.test(token)) - Number(UNLOCK.test(token)), 0);
  }
}

const UNREADABLE: StatementTraits = {
  isRead: false,
  mayWrite: true,
  setsState: true,
  locks: 0,
  listens: 0,
  leavesTransactionOpen: undefined,
  makesTransactionReadOnly: false,
};

/** The app's own function or procedure may be `set_tenant(…)`. */
function runsUnknownCode(statement: Statement): boolean {
  return statement === FUNCTION_CALL || statement.kind === 'may-commit' || statement.kind === 'lasting-write';
}

function isPortableQuery(tokens: Tokens): boolean {
  if (tokens[0] === 'show' && tokens.some((token) => token === 'warnings' || token === 'errors'))
    return false;
  const isOfSession = (token: string): boolean => SESSION_VALUE.test(token) || SESSION_VARIABLE.test(token);
  return READ_VERB.test(tokens[0]!) && !tokens.some(isOfSession);
}

/** With `true` as its last argument, `set_config` lasts only until the transaction ends. */
function isLocalSetting(tokens: Tokens, start: number): boolean {
  let depth = 0;
  for (let at = start + 1; at < tokens.length; at++) {
    depth += Number(tokens[at] === '(') - Number(tokens[at] === ')');
    if (depth === 0) return tokens[at - 1] === 'true' && tokens[at - 2] === ',';
  }
  return false;
}

const discardsAll = ([verb, second]: Tokens): boolean => verb === 'discard' && second === 'all';

function listensIn(tokens: Tokens): number {
  const [verb, channel] = tokens;
  if (discardsAll(tokens) || (verb === 'unlisten' && channel === '*')) return ALL;
  return Number(verb === 'listen') - Number(verb === 'unlisten');
}

function makesTransactionReadOnly(tokens: Tokens): boolean {
  if (!/^(begin|start|set)$/.test(tokens[0]!) || tokens[1] === 'session') return false;
  return tokens.some((token, at) => token === 'only' && tokens[at - 1] === 'read');
}
