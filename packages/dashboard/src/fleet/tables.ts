// The page's tables, from all processes together.
import type {
  ConsumerRow,
  DashboardData,
  FailureTable,
  ProtectionAction,
  RecentProtection,
  SystemRow,
} from '../api/payload.js';
import { keyOf, rowsFor, type Search } from '../local/recent-failures.js';
import { groupBy, sumOf } from './aggregate.js';
import type { Process } from './process.js';

const MAX_FAILURES = 50;
const MAX_SYSTEMS = 200;
/** Fewer errors than this may be chance. */
const MIN_REPEATS = 3;

/** A process that has gone cannot search, but its last report may have the row. */
export function failuresOf(live: readonly Process[], gone: readonly Process[], search: Search): FailureTable {
  const key = keyOf(search);
  const rows = [...live, ...gone].flatMap(({ id, name, recording }) => {
    const found = recording ? rowsFor(search, recording.failures) : [];
    return found.map((row) => ({ ...row, key: `${id} ${row.number}`, process: name }));
  });
  const recordings = live.flatMap(({ recording }) => recording ?? []);
  return {
    rows: rows.toSorted((a, b) => b.at - a.at || b.number - a.number).slice(0, MAX_FAILURES),
    since: Math.max(...recordings.map(({ failures }) => failures.since)),
    awaited: recordings.filter(({ failures }) => !(key in failures.rows)).length,
  };
}

export function serverErrorsOf(processes: readonly Process[]): DashboardData['faultyAnswers'] {
  const all = processes.flatMap(({ recording }) => recording?.faultyAnswers ?? []);
  return [...groupBy(all, ([what]) => what)]
    .map(([what, counts]) => ({ what, times: sumOf(counts, ([, count]) => count) }))
    .filter(({ times }) => times >= MIN_REPEATS)
    .toSorted((a, b) => b.times - a.times);
}

export function protectionsOf(processes: readonly Process[]): RecentProtection[] {
  const all = processes.flatMap(({ recording }) => recording?.protections ?? []);
  return [...groupBy(all, ({ action, address }) => `${action} ${address}`).values()]
    .map((each) => ({ ...each[0]!, times: sumOf(each, ({ times }) => times) }))
    .toSorted((a, b) => b.times - a.times)
    .slice(0, MAX_SYSTEMS);
}

export function consumersOf(processes: readonly Process[]): ConsumerRow[] {
  const all = processes.flatMap(({ snapshot }) => snapshot.consumers ?? []);
  return [...groupBy(all, ({ name }) => name)].map(([name, each]) => ({
    name,
    held: sumOf(each, ({ held }) => held),
    retried: sumOf(each, ({ retried }) => retried),
    dead: sumOf(each, ({ dead }) => dead),
    stopped: each.find(({ stopped }) => stopped !== undefined)?.stopped,
  }));
}

export function systemsOf(processes: readonly Process[]): SystemRow[] {
  const all = processes.flatMap(({ recording }) => recording?.systems ?? []);
  return [...groupBy(all, ({ kind, address }) => `${kind} ${address}`)]
    .slice(0, MAX_SYSTEMS)
    .map(([name, each]) => {
      const timed = each.filter(({ meanMs }) => meanMs !== undefined);
      const unguarded = each.filter(({ unguardedCalls }) => unguardedCalls > 0);
      return {
        name,
        calls: sumOf(each, ({ calls }) => calls),
        errors: sumOf(each, ({ errors }) => errors),
        meanMs:
          timed[0] &&
          sumOf(timed, ({ meanMs, calls }) => meanMs! * calls) / sumOf(timed, ({ calls }) => calls),
        guardedBy: [...new Set(each.flatMap(({ guardedBy }) => guardedBy.map(({ operation }) => operation)))],
        isUnguarded: unguarded.length > 0,
        unguardedAt: [...new Set(unguarded.flatMap(({ unguardedAt }) => unguardedAt))],
        hasOwnTimeout: unguarded.every(({ hasOwnTimeout }) => hasOwnTimeout),
        protection: addProtection(each.flatMap(({ protection }) => protection ?? [])),
        isProtected: unguarded.length > 0 && unguarded.every(({ protection }) => protection),
      };
    });
}

function addProtection(all: readonly NonNullable<SystemRow['protection']>[]): SystemRow['protection'] {
  if (all.length === 0) return undefined;
  const sum = (action: ProtectionAction): number => sumOf(all, (each) => each[action]);
  return {
    held: sum('held'),
    resent: sum('resent'),
    dropped: sum('dropped'),
    reclaimed: sum('reclaimed'),
    cut: sum('cut'),
  };
}
