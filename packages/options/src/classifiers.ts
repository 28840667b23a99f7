import * as z from 'zod/mini';
import { type Classifier, RetryDecision } from '../../errors/src/index.js';
import { DELIVERIES } from '../../errors/src/internal.js';
import { callMethod, read } from '../../platform/src/internal.js';
import { parseOptions, settingsObject } from './parse-options.js';
import { boolean, duration, errorStatus, listOf, name } from './values.js';

const oneOf = <Choice extends string>(choices: readonly Choice[]): z.ZodMiniType<Choice> =>
  z.enum(choices, `use one of ${choices.join(', ')}`);

const partialVerdictSchema = settingsObject({
  kind: oneOf(['business', 'system', 'programming', 'cancelled'] as const),
  decision: oneOf(Object.values(RetryDecision)),
  delivery: oneOf(DELIVERIES),
  countsAgainstBreaker: boolean,
  retryAfterMs: duration,
  method: name,
  status: errorStatus,
  code: name,
  message: name,
});

export const classifierList = listOf<Classifier>(
  'use a list of functions',
  (each) => typeof each === 'function',
);

/** Combines classifiers, of which the first with a result wins. One that throws or returns an invalid result is reported and skipped. */
export function combineClassifiers(
  classifiers: readonly Classifier[],
  onFault: (index: number, fault: unknown) => void,
): Classifier {
  return (error) => {
    for (const [index, classifier] of classifiers.entries()) {
      try {
        const opinion: unknown = classifier(error);
        if (!opinion) continue;
        if (read(opinion, 'then') === undefined)
          return parseOptions(partialVerdictSchema, opinion, 'its result');
        callMethod(opinion, 'then', undefined, () => undefined);
        return parseOptions(z.never('a classifier must be synchronous'), opinion, 'its result');
      } catch (fault) {
        onFault(index, fault);
      }
    }
    return undefined;
  };
}
