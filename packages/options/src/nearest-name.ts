import { distance } from 'fastest-levenshtein';

const simplify = (name: string): string => name.toLowerCase().replaceAll(/[\s_-]/g, '');

/** The known name that `typed` is probably a slip for. */
export function nearestName(typed: string, known: Iterable<string>): string | undefined {
  const tolerance = typed.length > 5 ? 2 : 1;
  return [...known]
    .map((name) => ({ name, edits: distance(simplify(typed), simplify(name)) }))
    .filter(({ edits }) => edits <= tolerance)
    .toSorted((a, b) => a.edits - b.edits)[0]?.name;
}
