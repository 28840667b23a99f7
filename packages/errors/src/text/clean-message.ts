import { isObject, read, readText } from '../../../platform/src/internal.js';
import { causeChain } from '../verdict/thrown-value.js';
import { applyRules, cleanText, HIDDEN, type Rule } from './clean-text.js';

/** Where clients write the input into their message. Another error may have copied it, so this goes by the text. */
const QUOTED_INPUT: readonly Rule[] = [
  // Drizzle
  [/(Failed query):.*/s, '$1'],
  // Prisma prints the call with its arguments, and then the reason.
  [/Invalid `([\w$.]+\(\))` invocation.*\n(?=.)/s, '$1: '],
  [
    /Raw query failed\. Code: `(\w+)`\. Message: `(.*)`|Database error\. Code: `(\w+)`\. Message: `(.*)`/s,
    '$1$3 $2$4',
  ],
  // Knex puts the statement first, with its values written in.
  [
    /(?<=^|: )(select|insert into|update|delete from|replace into|with|call) (?=[`"*[(]|\w+ (?:set|values|from|where|\())(?:[^'-]|'(?:[^'\\]|\\.)*'|-(?! ))*?(?: - |$)/is,
    '$1 … - ',
  ],
  // TypeORM, PostgreSQL, MongoDB
  [/( matching:|Failing row contains|dup key:).*/s, `$1 ${HIDDEN}`],
  [/(Key \([^)]*\))=\(.*\)/s, `$1=${HIDDEN}`],
  // Node's argument checks and assertions
  [/(Received type \w+) \(.*/s, '$1'],
  [/^(Expected values to be [\w -]+):\n.*/s, '$1'],
  [/Unexpected token .* is not valid JSON/s, 'The text is not valid JSON'],
];

/** A quoted word after one of these names a part of the program or schema, not a value. */
const IDENTIFIER =
  /(\b(?:constraint|relation|column|table|index|schema|database|function|for key|of type|reading|setting|awaiting|module|package|circuit|bulkhead|limit|tool|step|policy|Argument|The plan|the compensation|The):? )(["'`])([\w$.#@/-]{1,80})\2/g;
// A value may hold quotes of its own, so all from the first quote to the last one goes.
const QUOTED_SPAN = /(?<![\p{L}\d])(?:["'`].*["'`](?![\p{L}\d])|["'`].*)/su;

function hideQuotedValues(text: string): string {
  return text.replace(IDENTIFIER, '$1‹$3›').replace(QUOTED_SPAN, HIDDEN).replaceAll(/[‹›]/g, '"');
}

const MAX_ISSUES = 10;
const PLAIN_NAME = /^[\w$-]{1,32}$/;

/** A schema's own message quotes everything, the fields' names included. This names the field and the rule. */
function describeIssues(error: unknown): string | undefined {
  const issues = read(error, 'issues');
  if (!Array.isArray(issues) || issues.length === 0) return undefined;
  const plain = (word: unknown): string => (PLAIN_NAME.test(String(word)) ? String(word) : '…');
  const described = issues.slice(0, MAX_ISSUES).map((issue) => {
    const path = read(issue, 'path');
    const field = Array.isArray(path)
      ? path
          .slice(0, 10)
          .map((step) => plain(read(step, 'key') ?? step))
          .join('.')
      : '';
    return `${field || 'the value'}: ${plain(readText(issue, 'code') ?? readText(issue, 'type') ?? 'invalid')}`;
  });
  return described.join(', ');
}

/** A RAISE or SIGNAL writes its parameters into the text with no quotes, and wrappers copy that text. */
function isRaisedInDatabase(error: unknown): boolean {
  return causeChain(error).some(
    (link) =>
      readText(link, 'routine') === 'exec_stmt_raise' ||
      readText(link, 'sqlState') === '45000' ||
      [['code'], ['meta', 'code'], ['meta', 'driverAdapterError', 'cause', 'originalCode']].some(
        (path) => readText(link, ...path) === 'P0001',
      ),
  );
}

/** An error's message, without the input and credentials that it may quote. */
export function cleanMessageOf(error: unknown): string {
  if (isRaisedInDatabase(error)) return `Raised by the database: ${HIDDEN}`;
  const issues = describeIssues(error);
  if (issues) return issues;
  const message = isObject(error) ? (readText(error, 'message') ?? '') : String(error).slice(0, 2_000);
  return cleanText(hideQuotedValues(applyRules(message, QUOTED_INPUT)).trim());
}
