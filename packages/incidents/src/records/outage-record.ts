import type { Incident, Leftover } from './incident.js';

export const LISTED_FOR_MS = 86_400_000;
/** Failures with a shorter pause between them belong to one incident. */
export const MAX_PAUSE_MS = 60_000;
/** Fewer failures than this are stray errors. */
export const MIN_FAILURES = 3;

/** A reader passes over a record with another version. */
const VERSION = '1:';

/** A failing dependency. At least one of the two is known. */
export interface Source {
  /** A policy's or a breaker's name. It is a method's only if there is no address. */
  readonly name?: string | undefined;
  readonly address?: string | undefined;
}

/** What became of a request that met an outage. */
export type Outcome = 'failed' | keyof Incident['saved'];

/** What one process saw of one outage. */
export interface OutageRecord extends Source {
  readonly id: string;
  readonly cause: string;
  readonly firstAt: number;
  readonly lastAt: number;
  /** The requests, runs of jobs and other calls that met it. */
  readonly failures: number;
  readonly requests: Readonly<Record<Outcome, number>>;
  readonly leftovers: readonly Leftover[];
  /** How many more there was no room to list. */
  readonly unlisted: Readonly<Partial<Record<Leftover['kind'], number>>>;
}

export const isExpired = ({ lastAt }: Pick<OutageRecord, 'lastAt'>): boolean =>
  Date.now() - lastAt > LISTED_FOR_MS;

export const isMinor = ({ failures }: Pick<OutageRecord, 'failures'>): boolean => failures < MIN_FAILURES;

export const encode = (record: OutageRecord): string => VERSION + JSON.stringify(record);

export function decode(text: string): OutageRecord | undefined {
  if (!text.startsWith(VERSION)) return undefined;
  try {
    const record = JSON.parse(text.slice(VERSION.length)) as OutageRecord;
    return Array.isArray(record.leftovers) && record.requests && record.unlisted ? record : undefined;
  } catch {
    return undefined;
  }
}

/** Sorts first what a full list should drop first: the minor records, and then the oldest. */
export function byWorth(a: Pick<OutageRecord, 'failures' | 'lastAt'>, b: typeof a): number {
  return Number(isMinor(b)) - Number(isMinor(a)) || a.lastAt - b.lastAt;
}

/** The two agree in all that both know, and both know something. */
export function isSameDependency(a: Source, b: Source): boolean {
  const shared = (['name', 'address'] as const).filter((key) => a[key] !== undefined && b[key] !== undefined);
  return shared.length > 0 && shared.every((key) => a[key] === b[key]);
}
