import type { Diagnosis } from './verdict.js';

/** What one protocol makes of a thrown value, or `undefined` if the value is not its own. */
export type Recogniser = (error: object) => Diagnosis | undefined;

/** Looks up one code. */
export type Table<Code> = (code: Code | undefined) => Diagnosis | undefined;

/** Builds a lookup from rows of a diagnosis and the codes that have it. */
export function table<Code>(...rows: readonly (readonly [Diagnosis, readonly Code[]])[]): Table<Code> {
  const byCode = new Map<Code | undefined, Diagnosis>(
    rows.flatMap(([diagnosis, codes]) => codes.map((code) => [code, diagnosis] as const)),
  );
  return (code) => byCode.get(code);
}

/** The first thing that `find` makes of the items. */
export function firstFound<Item, Found>(
  items: readonly Item[],
  find: (item: Item) => Found | undefined,
): Found | undefined {
  for (const item of items) {
    const found = find(item);
    if (found !== undefined) return found;
  }
  return undefined;
}
