import { LRUCache } from 'lru-cache/raw';
import type { ResilienceEvent } from '../../../module/src/index.js';
import { cut, messageOf } from './error-text.js';

const MAX_SHELF_BYTES = 8 * 2 ** 20;
const ROW_BYTES = 130;
const MAX_TEXTS = 1_000;
const MAX_SEARCHES = 5;
const SEARCH_LASTS_MS = 15_000;
const ROWS_PER_SEARCH = 20;

export interface FailureRow {
  /** Counts up in its process. */
  readonly number: number;
  readonly at: number;
  readonly requestId: string | undefined;
  readonly dependency: string | undefined;
  readonly operation: string;
  readonly outcome: string;
  readonly message: string;
}

/** Part of a request id, in lower case, or else a dependency. With neither, it finds every real fault. */
export interface Search {
  readonly id: string;
  readonly dependency: string;
}

/** What one process has found. */
export interface FoundFailures {
  /** By `keyOf` the search, oldest first. */
  readonly rows: Readonly<Record<string, readonly FailureRow[]>>;
  /** It has forgotten nothing since. */
  readonly since: number;
}

type FailureEvent = ResilienceEvent & { readonly type: 'failure' | 'error-answer' };

/** Real faults; routine answers to clients; and routine failures of calls, which a fallback may have answered. */
type Kind = 'faults' | 'answers' | 'calls';

const EVERY_FAULT: Search = { id: '', dependency: '' };

export const keyOf = ({ id, dependency }: Search): string => (id ? `id ${id}` : `of ${dependency}`);

function matches({ id, dependency }: Search, row: FailureRow, kind: Kind): boolean {
  if (id) return row.requestId?.toLowerCase().includes(id) === true;
  return kind === 'faults' && (dependency === '' || row.dependency === dependency);
}

/** What a process found for a search or, if it has not answered that, the rows for it among its latest faults. */
export function rowsFor(search: Search, { rows }: FoundFailures): readonly FailureRow[] {
  return (
    rows[keyOf(search)] ?? rows[keyOf(EVERY_FAULT)]?.filter((row) => matches(search, row, 'faults')) ?? []
  );
}

/** The latest failures, without the errors themselves. Each kind has its own room, so that a flood of one hides no other. */
export class RecentFailures {
  private readonly shelves: Record<Kind, Shelf> = {
    faults: new Shelf(),
    answers: new Shelf(),
    calls: new Shelf(),
  };
  /** A flood repeats a few texts, which are then kept once. */
  private readonly texts = new LRUCache<string, string>({ max: MAX_TEXTS });
  /** Kept up as failures come, so that an open page does not scan them all each second. */
  private readonly searches = new LRUCache<string, { search: Search; rows: FailureRow[] }>({
    max: MAX_SEARCHES,
    ttl: SEARCH_LASTS_MS,
  });
  private readonly latest = { search: EVERY_FAULT, rows: [] as FailureRow[] };
  private count = 0;

  note(event: FailureEvent, dependency: string | undefined): void {
    let bytes = ROW_BYTES;
    const shared = (text: string): string => {
      const known = this.texts.get(text);
      if (known !== undefined) return known;
      this.texts.set(text, text);
      bytes += text.length;
      return text;
    };
    const kind = kindOf(event);
    const row = {
      number: ++this.count,
      at: Date.now(),
      requestId: event.requestId,
      dependency,
      operation: shared(cut(event.operation)),
      outcome: shared(cut(outcomeOf(event))),
      message: shared(messageOf(event.error)),
    };
    this.shelves[kind].add(row, bytes);
    for (const { search, rows } of [this.latest, ...this.searches.values()])
      if (matches(search, row, kind) && rows.push(row) > ROWS_PER_SEARCH) rows.shift();
  }

  /** Has `read` give its rows for the next seconds. */
  search(search: Search): void {
    const key = keyOf(search);
    const rows =
      this.searches.get(key)?.rows ??
      Object.entries(this.shelves)
        .flatMap(([kind, shelf]) =>
          shelf.rows.filter((row) => matches(search, row, kind as Kind)).slice(-ROWS_PER_SEARCH),
        )
        .toSorted((a, b) => a.number - b.number)
        .slice(-ROWS_PER_SEARCH);
    this.searches.set(key, { search, rows });
  }

  read(): FoundFailures {
    const found = [this.latest, ...this.searches.values()].map(
      ({ search, rows }) => [keyOf(search), rows] as const,
    );
    const { faults, answers } = this.shelves;
    return { rows: Object.fromEntries(found), since: Math.max(faults.since, answers.since) };
  }
}

class Shelf {
  readonly rows: FailureRow[] = [];
  since = Date.now();
  private readonly sizes: number[] = [];
  private bytes = 0;

  add(row: FailureRow, bytes: number): void {
    this.rows.push(row);
    this.sizes.push(bytes);
    if ((this.bytes += bytes) <= MAX_SHELF_BYTES) return;
    // Many at once, since each removal moves the rest.
    const oldest = Math.ceil(this.rows.length / 10);
    this.since = this.rows.splice(0, oldest).at(-1)!.at;
    for (const size of this.sizes.splice(0, oldest)) this.bytes -= size;
  }
}

function kindOf(event: FailureEvent): Kind {
  if (event.type === 'error-answer')
    return event.status < 500 || event.code === 'CIRCUIT_OPEN' || event.code === 'SERVICE_BUSY'
      ? 'answers'
      : 'faults';
  return event.attempts === 0 || event.kind === 'business' || event.kind === 'cancelled' ? 'calls' : 'faults';
}

function outcomeOf(event: FailureEvent): string {
  if (event.type === 'error-answer') return `${event.status} ${event.code}`;
  return event.attempts === 0 ? 'refused' : `failed ×${event.attempts}`;
}
