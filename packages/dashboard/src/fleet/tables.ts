// The page's tables, from all processes together.
import { keyOf, rowsFor, type Search } from '../local/recent-failures.js';
import { groupBy, type Process, sumOf } from './process.js';

const MAX_FAILURES = 50;
const MAX_SYSTEMS = 200;
/** Fewer may be chance. */
const REPEATED_FROM = 3;

/** A process that has gone cannot search, but its last report may have the row. */
export function failuresOf(live: readonly Process[], gone: readonly Process[], search: Search): object {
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

export function faultyAnswersOf(processes: readonly Process[]): object[] {
  const all = processes.flatMap(({ recording }) => recording?.faultyAnswers ?? []);
  return [...groupBy(all, ([what]) => what)]
    .map(([what, counts]) => ({ what, times: sumOf(counts, ([, count]) => count) }))
    .filter(({ times }) => times >= REPEATED_FROM)
    .toSorted((a, b) => b.times - a.times);
}

export function consumersOf(processes: readonly Process[]): object[] {
  const all = processes.flatMap(({ snapshot }) => snapshot.consumers ?? []);
  return [...groupBy(all, ({ name }) => name)].map(([name, each]) => ({
    name,
    held: sumOf(each, ({ held }) => held),
    retried: sumOf(each, ({ retried }) => retried),
    dead: sumOf(each, ({ dead }) => dead),
    stopped: each.find(({ stopped }) => stopped !== undefined)?.stopped,
  }));
}

export function systemsOf(processes: readonly Process[]): object[] {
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
      };
    });
}
