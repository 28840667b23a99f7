import { LRUCache } from '../../process/lru-cache.js';
import { isHarmlessFunction } from './harmless-functions.js';

export type Dialect = 'postgres' | 'mysql';

/** What one statement does, as far as its text tells. */
export interface SqlStatement {
  readonly kind:
    | 'read'
    | 'write'
    /** No rollback undoes it, as with a lock that the session holds. */
    | 'lasting-write'
    | 'begin'
    | 'commit'
    | 'rollback'
    | 'rollback-to-savepoint'
    | 'autocommit-off'
    | 'autocommit-on';
  /** How a warning names it. It is made of fixed words only. */
  readonly seen: string;
}

const statement = (kind: SqlStatement['kind'], seen: string): SqlStatement => ({ kind, seen });
const READ = statement('read', 'a query');
const BEGIN = statement('begin', 'a BEGIN');
const COMMIT = statement('commit', 'a COMMIT');
const ROLLBACK = statement('rollback', 'a ROLLBACK');
const UNREADABLE = statement('lasting-write', 'an SQL statement');

/** Comments and literals. MySQL runs what is in a comment that starts with "!", so that one is left. */
const NOISE: Readonly<Record<Dialect, RegExp>> = {
  postgres:
    /--[^\n]*|\/\*[^]*?\*\/|(?<!\w)e'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(?<![\w$])(\$(?:[a-z_]\w*)?\$)[^]*?\1/gs,
  mysql: /--\s[^\n]*|#[^\n]*|\/\*(?!m?!)[^]*?\*\/|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`/gs,
};

const QUERIES = /^(select|with|values|table|declare|set|explain)$/;
const SESSION_SET_UP =
  /^(show|reset|use|discard|deallocate|listen|unlisten|savepoint|release|describe|desc|fetch|move|close|unlock)$/;
const NAMED_WRITES = /^(insert|update|delete|merge|replace|call|do|copy|notify|create|alter|drop|truncate)$/;
const COMMITS_IN_MYSQL = /^(create|alter|drop|truncate|rename|grant|revoke|lock)\b(?!\s+temporary)/;
/** A name before a bracket, unless it is an alias or a type, or names a common table and its columns. */
const FUNCTION_CALL =
  /(?<![\w.$\u0080-\uffff])(?<!(?:\bas|::|\))\s{0,40})([\w.$\u0080-\uffff]+)\s*\((?![\w\s,]*\)\s*as\s*(?:not\s+)?(?:materialized\s*)?\()/g;

const LONGEST_READ = 1_000_000;
const LONGEST_REMEMBERED = 4_000;

/** Reads the statements of a text. Whatever it is not sure of is a write. */
export class SqlReader {
  private readonly remembered = new LRUCache<string, readonly SqlStatement[]>({ max: 1_000 });

  constructor(private readonly dialect: Dialect) {}

  read(text: unknown): readonly SqlStatement[] {
    if (typeof text !== 'string' || text.length > LONGEST_READ) return [UNREADABLE];
    if (text.length > LONGEST_REMEMBERED) return this.parse(text);
    let statements = this.remembered.get(text);
    if (!statements) this.remembered.set(text, (statements = this.parse(text)));
    return statements;
  }

  private parse(text: string): SqlStatement[] {
    return text
      .toLowerCase()
      .replace(NOISE[this.dialect], (noise) => (/^["`]/.test(noise) ? 'quoted' : ' '))
      .split(';')
      .map((part) => part.replace(/^[\s(]+/, '').trimEnd())
      .filter((part) => part !== '')
      .flatMap((part) => this.controlIn(part) ?? this.workIn(part));
  }

  private controlIn(sql: string): SqlStatement[] | undefined {
    const isPostgres = this.dialect === 'postgres';
    const chained = /\band\s+chain\b/.test(sql) ? [BEGIN] : [];
    if (/^(begin\b(?!\s+not)|start\s+transaction\b)/.test(sql)) return isPostgres ? [BEGIN] : [COMMIT, BEGIN];
    if (/^(commit|rollback)\s+prepared\b/.test(sql)) return [UNREADABLE];
    if (/^rollback\b.*\bto\b/s.test(sql)) return [statement('rollback-to-savepoint', 'a ROLLBACK')];
    if (/^(commit|prepare\s+transaction)\b/.test(sql) || (isPostgres && /^end\b/.test(sql)))
      return [COMMIT, ...chained];
    if (/^(rollback|abort)\b/.test(sql)) return [ROLLBACK, ...chained];
    if (isPostgres) return /^lock\b/.test(sql) ? [READ] : undefined;

    const [, autocommit] = /^set\b.*\bautocommit\s*=\s*(\w+)/s.exec(sql) ?? [];
    if (autocommit)
      return [statement(/^(0|off|false)$/.test(autocommit) ? 'autocommit-off' : 'autocommit-on', 'a SET')];
    return COMMITS_IN_MYSQL.test(sql) ? [COMMIT, this.workIn(sql)] : undefined;
  }

  private workIn(sql: string): SqlStatement {
    const [verb = ''] = /^\w+/.exec(sql) ?? [];
    if (SESSION_SET_UP.test(verb)) return READ;
    if (!QUERIES.test(verb)) return writeNamed(verb);
    if (/\b(pg_(try_)?advisory_(un)?lock|get_lock|release_lock|dblink)/.test(sql))
      return statement('lasting-write', 'a query whose effect outlasts its transaction');

    const [, write] =
      /\b(?<!\bfor\s+(?:no\s+key\s+)?)(insert|update|delete|merge|create|execute|call)\b(?!\s*\()/.exec(
        sql,
      ) ?? [];
    if (write) return writeNamed(write);
    if (/\binto\b(?!\s*@)|\bnext\s+value\b/.test(sql)) return statement('write', 'a SELECT that writes');
    const callsOwn = [...sql.matchAll(FUNCTION_CALL)].some(([, name]) => !isHarmlessFunction(name!));
    return callsOwn ? statement('write', 'a query that calls a function which may write') : READ;
  }
}

function writeNamed(verb: string): SqlStatement {
  if (!NAMED_WRITES.test(verb)) return statement('write', UNREADABLE.seen);
  return statement('write', `${/^[aiu]/.test(verb) ? 'an' : 'a'} ${verb.toUpperCase()}`);
}
