import {
  BEGIN,
  COMMIT,
  FUNCTION_CALL,
  READ,
  ROLLBACK,
  type Statement,
} from '../../../../ledger/src/internal.js';
import { TextCache } from '../../base/text-cache.js';
import { isHarmlessFunction } from './harmless-functions.js';
import { type Dialect, QUOTED, tokenize } from './tokenize.js';

type Tokens = readonly string[];

const UNREADABLE: Statement = { kind: 'may-commit', seen: 'an SQL statement' };

const words = (list: string): ReadonlySet<string | undefined> => new Set(list.split(' '));
const QUERIES = words('select with values table declare set explain describe desc show');
const SESSION_SET_UP = words(
  'reset use discard deallocate listen unlisten savepoint release fetch move close',
);
const ROW_WRITES = words('insert update delete merge replace copy notify');
const SCHEMA_WRITES = words('create alter drop truncate');
const PROCEDURES = words('call do execute');
/** A SET of one of these changes the server, or runs a statement. */
const BEYOND_THE_SESSION = words('global persist persist_only password default statement');
const BEFORE_TABLE = words('into from update');
const SESSION_LOCK = /^(pg_(try_)?advisory_(un)?lock|get_lock|release_(all_)?lock|dblink)/;
/** CockroachDB commits when a savepoint whose name begins so is released. */
const COCKROACH_RESTART = /^"?cockroach_restart/;
const NAME = /^["a-z_\u0080-\uffff]/;

export const LONGEST_READ = 1_000_000;

/** Reads the statements of a text. Whatever it is not sure of is a write. */
export class SqlReader {
  private readonly cache = new TextCache((text) => this.statementsOf(tokenize(text, this.dialect)));

  constructor(private readonly dialect: Dialect) {}

  read(text: unknown): readonly Statement[] {
    return typeof text === 'string' && text.length <= LONGEST_READ ? this.cache.get(text) : [UNREADABLE];
  }

  /** For a text that is already split into the tokens of its statements. */
  statementsOf(parts: readonly Tokens[] | undefined): readonly Statement[] {
    const statements = parts?.flatMap((tokens) => this.controlIn(tokens) ?? this.workIn(tokens));
    if (!statements) return [UNREADABLE];
    return statements.length > 0 ? statements : [READ];
  }

  private controlIn(tokens: Tokens): Statement[] | undefined {
    const [verb, second] = tokens;
    const isMysql = this.dialect === 'mysql';
    const chained = tokens.at(-1) === 'chain' && tokens.at(-2) === 'and' ? [BEGIN] : [];
    if ((verb === 'begin' && second !== 'not') || (verb === 'start' && second === 'transaction'))
      return isMysql ? [COMMIT, BEGIN] : [BEGIN];
    if (second === 'prepared') return undefined;
    if (verb === 'rollback' && tokens.includes('to')) return [{ ...ROLLBACK, kind: 'rollback-to-savepoint' }];
    if (verb === 'rollback' || verb === 'abort') return [ROLLBACK, ...chained];
    if (verb === 'commit' || (verb === 'end' && !isMysql) || (verb === 'prepare' && second === 'transaction'))
      return [COMMIT, ...chained];
    if (verb === 'release' && this.dialect === 'postgres' && COCKROACH_RESTART.test(tokens.at(-1)!))
      return [{ ...COMMIT, kind: 'early-commit' }];
    if (verb === 'lock' && !isMysql) return [READ];
    return verb === 'set' && isMysql ? autocommitIn(tokens) : undefined;
  }

  private workIn(tokens: Tokens): Statement {
    const [verb, second] = tokens;
    if (SESSION_SET_UP.has(verb) && !(verb === 'reset' && this.dialect === 'mysql')) return READ;
    if (verb === 'set' && tokens.some(isBeyondTheSession) && this.dialect === 'mysql') return UNREADABLE;
    if (QUERIES.has(verb)) return queryIn(tokens, this.dialect);
    // MySQL commits before it changes the schema.
    const commits = SCHEMA_WRITES.has(verb) && this.dialect === 'mysql' && second !== 'temporary';
    return commits ? { ...writeAt(tokens, 0), kind: 'may-commit' } : writeAt(tokens, 0);
  }
}

function isBeyondTheSession(token: string, at: number, tokens: Tokens): boolean {
  return /^@@(global|persist)/.test(token) || (BEYOND_THE_SESSION.has(token) && tokens[at - 1] !== '=');
}

/** The value may be any expression, so only the server knows what became of it. */
function autocommitIn(tokens: Tokens): Statement[] | undefined {
  if (!tokens.some((token) => token.endsWith('autocommit'))) return undefined;
  return [{ kind: 'set-autocommit', seen: 'a SET of autocommit' }, queryIn(tokens, 'mysql')];
}

function queryIn(tokens: Tokens, dialect: Dialect): Statement {
  let found = READ;
  /** For each open bracket, whether it is that of DISTINCT ON. */
  const brackets: boolean[] = [];
  let mayBeAlias = false;
  for (const [at, token] of tokens.entries()) {
    const isCall = tokens[at + 1] === '(' && NAME.test(token);
    if (isCall && SESSION_LOCK.test(token))
      return { kind: 'lasting-write', seen: 'a query whose effect outlasts its transaction' };
    if (found === READ || found === FUNCTION_CALL) {
      if (isCall && !mayBeAlias && !isHarmlessCall(tokens, at, dialect)) found = FUNCTION_CALL;
      else if (!isCall && beginsWrite(tokens, at)) found = writeAt(tokens, at);
    }
    if (token === '(') brackets.push(tokens[at - 1] === 'on' && tokens[at - 2] === 'distinct');
    mayBeAlias = token === ')' && !brackets.pop();
  }
  return found;
}

function beginsWrite(tokens: Tokens, at: number): boolean {
  const [before, word, after] = [tokens[at - 1], tokens[at], tokens[at + 1]];
  if (before === '.' || before === 'as') return word === 'into';
  if (word === 'update') return before !== 'for' && before !== 'key';
  if (word === 'into') return !after?.startsWith('@');
  if (word === 'create') return before !== 'show';
  return word === 'next' ? after === 'value' : /^(insert|delete|merge|execute|call)$/.test(word!);
}

/** A name before a bracket is also an alias, a type, or a common table with its columns. */
function isHarmlessCall(tokens: Tokens, at: number, dialect: Dialect): boolean {
  const before = tokens[at - 1];
  if (before === 'as' || (before === ':' && tokens[at - 2] === ':')) return true;
  return (
    isHarmlessFunction(tokens[at]!, before === '.' ? tokens[at - 2] : undefined, dialect) ||
    isCommonTable(tokens, at)
  );
}

function isCommonTable(tokens: Tokens, at: number): boolean {
  let end = at + 2;
  while (tokens[end] === ',' || NAME.test(tokens[end] ?? '')) end++;
  const rest = tokens.slice(end, end + 6).join(' ');
  return /^\) as (not )?(materialized )?\( (\(|select|values|with|table)( |$)/.test(rest);
}

function writeAt(tokens: Tokens, at: number): Statement {
  const verb = tokens[at]!;
  if (verb === 'into' || verb === 'next') return { kind: 'write', seen: 'a SELECT that writes' };
  if (!ROW_WRITES.has(verb) && !SCHEMA_WRITES.has(verb) && !PROCEDURES.has(verb)) return UNREADABLE;
  const seen = `${/^[aeiu]/.test(verb) ? 'an' : 'a'} ${verb.toUpperCase()}`;
  return { kind: PROCEDURES.has(verb) ? 'may-commit' : 'write', seen, target: tableAfter(tokens, at) };
}

function tableAfter(tokens: Tokens, at: number): string | undefined {
  const keyword = [at, at + 1].find((each) => BEFORE_TABLE.has(tokens[each]));
  if (keyword === undefined) return undefined;
  const name = tokens[tokens[keyword + 2] === '.' ? keyword + 3 : keyword + 1];
  return name && NAME.test(name) ? name.replace(QUOTED, '') : undefined;
}
