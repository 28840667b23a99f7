import {
  isExpired,
  isMinor,
  isSameDependency,
  MAX_PAUSE_MS,
  type OutageRecord,
  type Source,
} from '../records/outage-record.js';

interface Group extends Source {
  readonly records: OutageRecord[];
  readonly firstAt: number;
  readonly lastAt: number;
}

const isComplete = ({ name, address }: Source): boolean => name !== undefined && address !== undefined;

/** Joins the records of each incident, the earliest first. The newest incident comes first, and stray errors are left out. */
export function groupRecords(records: readonly OutageRecord[]): OutageRecord[][] {
  let groups: Group[] = [];
  // A record with a name and an address is what ties those with only one of them together.
  const inOrder = records.toSorted(
    (a, b) => Number(isComplete(b)) - Number(isComplete(a)) || a.firstAt - b.firstAt,
  );
  for (const record of inOrder) {
    let group: Group = { ...record, records: [record] };
    const others: Group[] = [];
    for (const other of groups) {
      if (belongTogether(group, other)) group = join(group, other);
      else others.push(other);
    }
    groups = [...others, group];
  }
  return groups
    .filter(
      (group) => !isExpired(group) && !isMinor({ failures: sum(group.records, ({ failures }) => failures) }),
    )
    .toSorted((a, b) => b.firstAt - a.firstAt)
    .map((group) => group.records.toSorted((a, b) => a.firstAt - b.firstAt));
}

/** A job that has met several outages is still one thing to mend, so only the incident that noted it last keeps it. */
export function withEachJobOnce(groups: readonly OutageRecord[][]): OutageRecord[][] {
  const notes = groups.flatMap((group) =>
    group.flatMap(({ leftovers }) => leftovers.map(({ ticket, at }) => ({ ticket, at, group }))),
  );
  const latest = new Map(notes.toSorted((a, b) => a.at - b.at).map(({ ticket, group }) => [ticket, group]));
  return groups.map((group) =>
    group.map((record) => ({
      ...record,
      leftovers: record.leftovers.filter(
        ({ ticket }) => ticket === undefined || latest.get(ticket) === group,
      ),
    })),
  );
}

export function sum<Item>(items: readonly Item[], valueOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

function belongTogether(a: Group, b: Group): boolean {
  const pauseMs = Math.max(a.firstAt, b.firstAt) - Math.min(a.lastAt, b.lastAt);
  return pauseMs <= MAX_PAUSE_MS && isSameDependency(a, b);
}

function join(a: Group, b: Group): Group {
  return {
    name: a.name ?? b.name,
    address: a.address ?? b.address,
    records: [...a.records, ...b.records],
    firstAt: Math.min(a.firstAt, b.firstAt),
    lastAt: Math.max(a.lastAt, b.lastAt),
  };
}
