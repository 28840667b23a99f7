/** Milliseconds, or text such as `'500ms'`, `'2s'`, `'1.5 min'`, `'1h'` or `'30d'`. */
export type Duration = number | string;

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(ms|msecs?|millis|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1_000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];
const BARE_NUMBER = /^(\d+(\.\d+)?|\.\d+)$/;
const PART = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*/gy;

/** Reads a duration. Anything else, such as a negative number or an unknown unit, gives `undefined`. */
export function toMilliseconds(value: unknown): number | undefined {
  if (typeof value === 'number') return value >= 0 && Number.isFinite(value) ? value : undefined;
  if (typeof value !== 'string') return undefined;

  const text = value.trim().toLowerCase();
  if (BARE_NUMBER.test(text)) return toMilliseconds(Number(text));

  let total = 0;
  let consumed = 0;
  for (const [part, amount, unit = ''] of text.matchAll(PART)) {
    total += Number(amount) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? Number.NaN);
    consumed += part.length;
  }
  // 1.1 * 1000 is not quite 1100.
  return consumed > 0 && consumed === text.length ? toMilliseconds(Number(total.toFixed(3))) : undefined;
}

/** A duration as the audit shows it. */
export const formatDuration = (ms: number): string => (ms >= 1_000 ? `${ms / 1_000} s` : `${ms} ms`);
