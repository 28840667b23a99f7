import { isAccepted } from '../../options/src/internal.js';
import type { Problem } from './problems.js';
import { type RehearsalFinding, type RehearsalOccurrence, stepWithPlace } from './rehearsal-report.js';
import { REHEARSAL_RULES, type RehearseSettings } from './rehearse.options.js';

/** Groups the problems by cause, the most harmful rule first. They are given in the order of their steps. */
export function findingsOf(
  problems: readonly Problem[],
  accept: RehearseSettings['accept'],
): RehearsalFinding[] {
  return REHEARSAL_RULES.flatMap((rule) => {
    const ofRule = problems.filter((problem) => problem.rule === rule);
    const byCause = new Map<string, Problem[]>();
    for (const [index, problem] of ofRule.entries()) {
      const source = sourceOf(problem, ofRule.slice(index));
      if ([problem, source].some((each) => isAccepted(accept, rule, stepWithPlace(occurrenceOf(each)))))
        continue;
      const cause = source.cause ?? addressOf(problem);
      byCause.set(cause, [...(byCause.get(cause) ?? []), problem]);
    }
    return [...byCause.values()].map((group) => ({
      rule,
      ...occurrenceOf(clearestOf(group)),
      occurrences: group.map(occurrenceOf),
    }));
  });
}

const addressOf = ({ step }: Problem): string => step.call.remote.address;

/** A problem that does not show its cause shares that of the next one on the same server. */
function sourceOf(problem: Problem, fromHere: readonly Problem[]): Problem {
  return (
    fromHere.find((each) => each.cause !== undefined && addressOf(each) === addressOf(problem)) ?? problem
  );
}

function clearestOf(group: readonly Problem[]): Problem {
  return group.find(({ cause }) => cause !== undefined) ?? group[0]!;
}

function occurrenceOf({ step, fault, message }: Problem): RehearsalOccurrence {
  return { step: step.name, place: step.place, fault, message };
}
