import { QUOTED, tokenize } from '../../watchers/src/internal.js';

const NAME = /^["a-z_\u0080-\uffff]/;

/** Names a query by its verb and its main table, or else the function that it calls, as in `SELECT orders`. */
export function queryName(sql: string, dialect: 'postgres' | 'mysql'): string | undefined {
  const tokens = tokenize(sql, dialect)?.[0];
  if (!tokens || !/^[a-z]+$/.test(tokens[0]!)) return undefined;
  const verb = tokens[0] === 'with' ? 'SELECT' : tokens[0]!.toUpperCase();
  const called = tokens.find((_token, at) => isCall(tokens, at));
  const subject = mainTable(tokens) ?? (called && `${called}()`);
  return subject ? `${verb} ${subject.replace(QUOTED, '')}` : verb;
}

const isCall = (tokens: readonly string[], at: number): boolean =>
  at > 0 && NAME.test(tokens[at]!) && tokens[at] !== 'as' && tokens[at + 1] === '(';

/** The table after the outermost FROM that has one. */
function mainTable(tokens: readonly string[]): string | undefined {
  const tables: { readonly name: string; readonly depth: number }[] = [];
  /** For each open bracket, whether it holds a query. The FROM in `extract(day from created)` names no table. */
  const brackets: boolean[] = [];
  for (const [at, token] of tokens.entries()) {
    if (token === '(') brackets.push(tokens[at + 1] === 'select' || tokens[at + 1] === 'with');
    if (token === ')') brackets.pop();
    if (token !== 'from' || brackets.at(-1) === false || tokens[at - 1] === 'distinct') continue;
    const name = tokens[tokens[at + 2] === '.' ? at + 3 : at + 1];
    if (name && NAME.test(name)) tables.push({ name, depth: brackets.length });
  }
  return tables.toSorted((a, b) => a.depth - b.depth)[0]?.name;
}
