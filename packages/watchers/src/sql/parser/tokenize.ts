// No library does this job. sql-formatter does not export its tokenizer, node-sql-parser is a whole grammar that
// throws at what it does not know, and libpg-query is WebAssembly for one dialect. We need only words and brackets.

export type Dialect = 'postgres' | 'mysql' | 'sqlite';

/** Stands for a string or a number. */
export const LITERAL = "'";
/** Starts a quoted name, so that it is never taken for a keyword. */
export const QUOTED = '"';

const WORD = /[a-z_\u0080-\uffff][\w$\u0080-\uffff]*|@+[\w$.]*/y;
const NUMBER = /\d+(?:\.\d*)?(?:e\d+)?/y;
const DOLLAR_TAG = /\$(?:[a-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$/y;
const LINE_COMMENT: Readonly<Record<Dialect, RegExp>> = {
  postgres: /--[^\r\n]*/y,
  mysql: /(?:#|--(?![^\0- ]))[^\n]*/y,
  sqlite: /--[^\n]*/y,
};
/** MySQL runs what is in such a comment, so only its mark is skipped. */
const RUNNING_COMMENT = /\/\*m?!\d*|\*\/(?!\*)/y;

/** Reads each character once. */
class Tokenizer {
  readonly tokens: string[] = [];
  private at = 0;

  constructor(
    private readonly sql: string,
    private readonly dialect: Dialect,
  ) {}

  /** `false` if a string or comment is not closed. */
  run(): boolean {
    while (this.at < this.sql.length) if (!this.readToken()) return false;
    return true;
  }

  private readToken(): boolean {
    const { sql, at, dialect } = this;
    const character = sql[at]!;
    if (character <= ' ') return this.skipTo(at + 1);
    if (this.match(LINE_COMMENT[dialect]) || (dialect === 'mysql' && this.match(RUNNING_COMMENT)))
      return true;
    if (sql.startsWith('/*', at)) return this.skipComment();

    if (character === "'" || character === '"') return this.readQuoted(dialect === 'mysql');
    if (character === '`' && dialect !== 'postgres') return this.readQuoted(false);
    if (character === '[' && dialect === 'sqlite') return this.readUntil(']', QUOTED);
    if (dialect === 'postgres' && sql.startsWith("e'", at))
      return this.skipTo(at + 1) && this.readQuoted(true);
    const tag = dialect === 'postgres' && this.match(DOLLAR_TAG);
    if (tag) return this.readUntil(tag, LITERAL);

    // In PostgreSQL "@" is an operator, and what follows it may be a call.
    const word = character === '@' && dialect === 'postgres' ? undefined : this.match(WORD);
    this.tokens.push(word ?? (this.match(NUMBER) ? LITERAL : sql[this.at++]!));
    return true;
  }

  private readQuoted(hasEscapes: boolean): boolean {
    const { sql, at: start } = this;
    const quote = sql[start];
    for (let at = start + 1; at < sql.length; at++) {
      if (sql[at] === '\\' && hasEscapes) at++;
      else if (sql[at] === quote && sql[at + 1] === quote) at++;
      else if (sql[at] === quote) {
        this.tokens.push(quote === "'" ? LITERAL : QUOTED + sql.slice(start + 1, at));
        return this.skipTo(at + 1);
      }
    }
    return false;
  }

  private readUntil(end: string, token: string): boolean {
    const found = this.sql.indexOf(end, this.at);
    this.tokens.push(token);
    return found >= 0 && this.skipTo(found + end.length);
  }

  /** Only PostgreSQL nests comments. */
  private skipComment(): boolean {
    const { sql } = this;
    let depth = 1;
    for (let at = this.at + 2; at < sql.length; at++) {
      const change = sql.startsWith('*/', at)
        ? -1
        : Number(this.dialect === 'postgres' && sql.startsWith('/*', at));
      depth += change;
      at += Math.abs(change);
      if (depth === 0) return this.skipTo(at + 1);
    }
    return false;
  }

  private match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.sql)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }

  private skipTo(at: number): true {
    this.at = at;
    return true;
  }
}

/** The tokens of each statement, in lower case and with no comments, or `undefined` if the text cannot be read. */
export function tokenize(sql: string, dialect: Dialect): string[][] | undefined {
  const lower = sql.toLowerCase();
  // The tags of a dollar quote differ by case, which is lost here.
  if (dialect === 'postgres' && hasTagsThatDifferByCase(sql)) return undefined;
  const tokenizer = new Tokenizer(lower, dialect);
  if (!tokenizer.run()) return undefined;
  const statements: string[][] = [[]];
  for (const token of tokenizer.tokens) {
    const current = statements.at(-1)!;
    if (token === ';') statements.push([]);
    else if (token !== '(' || current.length > 0) current.push(token);
  }
  return statements.filter((tokens) => tokens.length > 0);
}

function hasTagsThatDifferByCase(sql: string): boolean {
  const tags = new Set(sql.match(/\$\w+(?=\$)/g));
  return new Set([...tags].map((tag) => tag.toLowerCase())).size < tags.size;
}
