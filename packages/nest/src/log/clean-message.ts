import { isObject, readText } from '../../../core/src/classify/thrown-value.js';
import { applyRules, cleanText, HIDDEN, type Rule } from './clean-text.js';

/** Where clients write the input into their message. */
const QUOTED_INPUT: readonly Rule[] = [
  [/Unexpected token .* is not valid JSON/s, 'The text is not valid JSON'],
];

/** A quoted word after one of these names a part of the program or schema, not a value. */
const IDENTIFIER =
  /(\b(?:constraint|relation|column|table|index|schema|database|function|for key|of type|reading|setting|awaiting|module|package|circuit|bulkhead|limit|tool|step|Argument|The):? )(["'`])([\w$.#@/-]{1,80})\2/g;
// A value may hold quotes of its own, so all from the first quote to the last one goes.
const QUOTED_SPAN = /(?<![\p{L}\d])(?:["'`].*["'`](?![\p{L}\d])|["'`].*)/su;

function hideQuotedValues(text: string): string {
  return text.replace(IDENTIFIER, '$1‹$3›').replace(QUOTED_SPAN, HIDDEN).replaceAll(/[‹›]/g, '"');
}

/** An error's message, without the input and credentials that it may quote. */
export function cleanMessageOf(error: unknown): string {
  const message = isObject(error) ? (readText(error, 'message') ?? '') : String(error).slice(0, 2_000);
  return cleanText(hideQuotedValues(applyRules(message, QUOTED_INPUT)).trim());
}
