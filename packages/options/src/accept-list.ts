import * as z from 'zod/mini';
import { read } from '../../platform/src/internal.js';
import { preprocess } from './parse-options.js';
import { option } from './values.js';

/** A known finding: its rule, and any part of the name of what it is about. */
export interface AcceptedFinding {
  readonly rule: string;
  readonly subject: string;
}

/** The option that lists known findings: each a rule, or an object with a `rule` and a name under `field`. */
export function acceptList(rules: readonly string[], field: string): z.ZodMiniType<AcceptedFinding[]> {
  const toAccepted = (input: unknown): AcceptedFinding | undefined => {
    if (typeof input === 'string') return toAccepted({ rule: input });
    const [rule, subject = ''] = [read(input, 'rule'), read(input, field)];
    if (typeof rule !== 'string' || !rules.includes(rule) || typeof subject !== 'string') return undefined;
    // A misspelt field would accept every finding of the rule.
    const hasOtherField = Object.keys(input as object).some((key) => key !== 'rule' && key !== field);
    return hasOtherField && subject === '' ? undefined : { rule, subject };
  };
  const entry = option(`use a list of rules (${rules.join(', ')}), or of { rule, ${field} }`, toAccepted);
  return preprocess((input) => [input].flat(), z.array(entry));
}

export function isAccepted(
  accept: readonly AcceptedFinding[] | undefined,
  rule: string,
  name: string,
): boolean {
  return accept?.some((known) => known.rule === rule && name.includes(known.subject)) === true;
}
