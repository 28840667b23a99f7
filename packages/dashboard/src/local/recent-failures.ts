import { LRUCache } from 'lru-cache/raw';
import type { ResilienceEvent } from '../../../module/src/index.js';
import type { FailureRow } from '../api/payload.js';
import { truncate, messageOf } from './error-text.js';

const MAX_BUFFER_BYTES = 8 * 2 ** 20;
const ROW_BYTES = 130;
const MAX_TEXTS = 1_000;
const MAX_SEARCHES = 5;
const SEARCH_TTL_MS = 15_000;
const ROWS_PER_SEARCH = 20;

/** Part of a request id, in lower case, or else a dependency. An empty search finds every real fault. */
export interface Search {
  readonly id: string;
  readonly dependency: string;
}

/** What one process has found. */
export interface FoundFailures {
  /** By `keyOf` the search, oldest first. */
  readonly rows: Readonly<Record<string, readonly FailureRow[]>>;
  /** No failure since this time has been dropped. */
  readonly since: number;
}

type FailureEvent = ResilienceEvent & { readonly type: 'failure' | 'error-answer' };

/** Real faults; routine error responses; and routine failures of calls, which a fallback may have handled. */
type Kind = 'faults' | 'responses' | 'calls';

const EVERY_FAULT: Search = { id: '', dependency: '' };

export const keyOf = ({ id, dependency }: Search): string => (id ? `id ${id}` : `of ${dependency}`);

function matches({ id, dependency }: Search, row: FailureRow, kind: Kind): boolean {
  if (id) return row.requestId?.toLowerCase().includes(id) === true;
  return kind === 'faults' && (dependency === '' || row.dependency === dependency);
}

/** Returns what a process found for a search. Until the process has run the search, its latest faults are filtered. */
export function rowsFor(search: Search, { rows }: FoundFailures): readonly FailureRow[] {
  return (
    rows[keyOf(search)] ?? rows[keyOf(EVERY_FAULT)]?.filter((row) => matches(search, row, 'faults')) ?? []
  );
}

/** The latest failures, without the errors themselves. Each kind has its own buffer, so that a flood of one hides no other. */
export class RecentFailures {
  private readonly buffers: Record<Kind, FailureBuffer> = {
    faults: new FailureBuffer(),
    responses: new FailureBuffer(),
    calls: new FailureBuffer(),
  };
  /** A flood repeats a few texts, which are then kept once. */
  private readonly texts = new LRUCache<string, string>({ max: MAX_TEXTS });
  /** Updated as failures arrive, so that an open page does not scan them all each second. */
  private readonly searches = new LRUCache<string, { search: Search; rows: FailureRow[] }>({
    max: MAX_SEARCHES,
    ttl: SEARCH_TTL_MS,
  });
  private readonly latest = { search: EVERY_FAULT, rows: [] as FailureRow[] };
  private count = 0;

  record(event: FailureEvent, dependency: string | undefined): void {
    let bytes = ROW_BYTES;
    const intern = (text: string): string => {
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
      operation: intern(truncate(event.operation)),
      outcome: intern(truncate(outcomeOf(event))),
      message: intern(messageOf(event.error)),
    };
    this.buffers[kind].add(row, bytes);
    for (const { search, rows } of [this.latest, ...this.searches.values()])
      if (matches(search, row, kind) && rows.push(row) > ROWS_PER_SEARCH) rows.shift();
  }

  /** Makes `read` include this search's rows for the next 15 seconds. */
  search(search: Search): void {
    const key = keyOf(search);
    const rows =
      this.searches.get(key)?.rows ??
      Object.entries(this.buffers)
        .flatMap(([kind, buffer]) =>
          buffer.rows.filter((row) => matches(search, row, kind as Kind)).slice(-ROWS_PER_SEARCH),
        )
        .toSorted((a, b) => a.number - b.number)
        .slice(-ROWS_PER_SEARCH);
    this.searches.set(key, { search, rows });
  }

  read(): FoundFailures {
    const found = [this.latest, ...this.searches.values()].map(
      ({ search, rows }) => [keyOf(search), rows] as const,
    );
    const { faults, responses } = this.buffers;
    return { rows: Object.fromEntries(found), since: Math.max(faults.since, responses.since) };
  }
}

/** A list of failures that drops the oldest when it outgrows its memory limit. */
class FailureBuffer {
  readonly rows: FailureRow[] = [];
  since = Date.now();
  private readonly sizes: number[] = [];
  private bytes = 0;

  add(row: FailureRow, bytes: number): void {
    this.rows.push(row);
    this.sizes.push(bytes);
    if ((this.bytes += bytes) <= MAX_BUFFER_BYTES) return;
    // Many rows are dropped at once, since each removal moves the rest.
    const oldest = Math.ceil(this.rows.length / 10);
    this.since = this.rows.splice(0, oldest).at(-1)!.at;
    for (const size of this.sizes.splice(0, oldest)) this.bytes -= size;
  }
}

function kindOf(event: FailureEvent): Kind {
  if (event.type === 'error-answer')
    return event.status < 500 || event.code === 'CIRCUIT_OPEN' || event.code === 'SERVICE_BUSY'
      ? 'responses'
      : 'faults';
  return event.attempts === 0 || event.kind === 'business' || event.kind === 'cancelled' ? 'calls' : 'faults';
}

function outcomeOf(event: FailureEvent): string {
  if (event.type === 'error-answer') return `${event.status} ${event.code}`;
  return event.attempts === 0 ? 'refused' : `failed ×${event.attempts}`;
}
