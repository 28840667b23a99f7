import { z } from 'zod';
import { parseOptions, settingsObject } from '../options/parse-options.js';
import { boolean, duration, errorStatus, name, option } from '../options/values.js';
import { BROKEN, BUG, BUSINESS, CANCELLED, UNRECOGNISED } from './diagnoses.js';
import { callMethod, read } from './thrown-value.js';
import {
  type CustomAnswer,
  DELIVERIES,
  type Diagnosis,
  isRetryable,
  RetryDecision,
  type Verdict,
  withRetryAfter,
} from './verdict.js';

/** What a classifier knows of an error. The rest comes from the built-in verdict. */
export type Classification = Partial<Verdict> & CustomAnswer;

/** Teaches the app an error of its own. It sees the thrown value and each of its causes, before the built-in rules. */
export type Classifier = (error: unknown) => Classification | undefined;

const BY_KIND = { business: BUSINESS, system: BROKEN, programming: BUG, cancelled: CANCELLED };

const oneOf = <Choice extends string>(choices: readonly Choice[]): z.ZodType<Choice> =>
  z.enum(choices, `use one of ${choices.join(', ')}`);

const classificationSchema = settingsObject({
  kind: oneOf(Object.keys(BY_KIND) as (keyof typeof BY_KIND)[]),
  decision: oneOf(Object.values(RetryDecision)),
  delivery: oneOf(DELIVERIES),
  countsAgainstBreaker: boolean,
  retryAfterMs: duration,
  method: name,
  status: errorStatus,
  code: name,
  message: name,
});

export const classifierList = option('use a list of functions', (input) =>
  Array.isArray(input) && input.every((each) => typeof each === 'function')
    ? (input as Classifier[])
    : undefined,
);

/** Makes one classifier of many. One that throws or talks nonsense is reported and passed over. */
export function firstOpinionOf(
  classifiers: readonly Classifier[],
  onFault: (index: number, fault: unknown) => void,
): Classifier {
  return (error) => {
    for (const [index, classifier] of classifiers.entries()) {
      try {
        const opinion: unknown = classifier(error);
        if (!opinion) continue;
        if (read(opinion, 'then') === undefined)
          return parseOptions(classificationSchema, opinion, 'its result');
        callMethod(opinion, 'then', undefined, () => undefined);
        return parseOptions(z.never('a classifier must be synchronous'), opinion, 'its result');
      } catch (fault) {
        onFault(index, fault);
      }
    }
    return undefined;
  };
}

/** Lays a classifier's opinion over the built-in diagnosis. */
export function withOpinion(
  builtIn: Diagnosis | undefined,
  { status, code, message, ...opinion }: Classification,
): Diagnosis {
  const known = builtIn ?? UNRECOGNISED;
  const kind = opinion.kind ?? (!builtIn && status !== undefined && status < 500 ? 'business' : known.kind);
  const base = kind === known.kind ? known : { ...BY_KIND[kind], method: known.method };
  const merged: Diagnosis = {
    kind,
    decision: opinion.decision ?? base.decision,
    delivery: opinion.delivery ?? base.delivery,
    countsAgainstBreaker: opinion.countsAgainstBreaker ?? base.countsAgainstBreaker,
    method: opinion.method?.toUpperCase() ?? base.method,
    retriesSpent: base.retriesSpent,
    category: known.category === 'unrecognised' || kind === 'programming' ? 'other' : known.category,
  };

  const isNewBusiness = kind === 'business' && known.kind !== 'business';
  const answer = { status: status ?? (isNewBusiness ? 400 : undefined), code, message };
  const isNewlyTransient = isRetryable(merged) && !isRetryable(known);
  return withRetryAfter(
    { ...merged, answer, category: isNewlyTransient ? 'unavailable' : merged.category },
    opinion.retryAfterMs ?? base.retryAfterMs,
  );
}
