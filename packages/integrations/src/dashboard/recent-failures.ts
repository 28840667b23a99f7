import { describeError, type ResilienceEvent } from '../../../nest/src/index.js';

const KEPT = 5_000;
const SHOWN = 50;
const MAX_TEXT_LENGTH = 300;

export interface FailureRow {
  readonly at: number;
  readonly requestId: string | undefined;
  readonly dependency: string | undefined;
  readonly operation: string;
  readonly outcome: string;
  readonly message: string;
}

/** Real faults; routine answers to clients; and routine failures of calls, which a fallback may have answered. */
type Shelf = 'faults' | 'answers' | 'calls';

export interface FoundFailures {
  readonly rows: readonly FailureRow[];
  /** How far back each kind is remembered. */
  readonly since: Readonly<Record<Shelf, number>>;
}

type FailureEvent = ResilienceEvent & { readonly type: 'failure' | 'error-answer' };

const cut = (text: string): string => text.slice(0, MAX_TEXT_LENGTH);

/** The innermost error, which is the one that says what is wrong. */
export function rootCauseOf(error: unknown): string {
  const described = describeError(error);
  const { name, message } = described.rootCause ?? described;
  return cut(`${name}: ${message}`);
}

/** The latest failures, without the errors themselves. Each kind has its own room, so that a flood of one hides no other. */
export class RecentFailures {
  private readonly shelves: Record<Shelf, FailureRow[]> = { faults: [], answers: [], calls: [] };
  private readonly since: Record<Shelf, number> = {
    faults: Date.now(),
    answers: Date.now(),
    calls: Date.now(),
  };

  note(event: FailureEvent, dependency: string | undefined): void {
    const { name, message, rootCause } = describeError(event.error);
    const cause = rootCause ? `, caused by ${rootCauseOf(event.error)}` : '';
    const shelf = shelfOf(event);
    const rows = this.shelves[shelf];
    rows.push({
      at: Date.now(),
      requestId: event.requestId,
      dependency,
      operation: cut(event.operation),
      outcome: cut(outcomeOf(event)),
      message: cut(`${name}: ${message}`) + cause,
    });
    if (rows.length > KEPT) this.since[shelf] = rows.shift()!.at;
  }

  /** Newest first. Only a search shows the routine ones. */
  find(requestId: string, dependency: string): FoundFailures {
    const { faults, answers, calls } = this.shelves;
    const candidates = requestId
      ? [...calls, ...faults, ...answers]
          .filter((row) => row.requestId?.includes(requestId))
          .toSorted((a, b) => a.at - b.at)
      : faults;
    const rows = dependency ? candidates.filter((row) => row.dependency === dependency) : candidates;
    return { rows: rows.slice(-SHOWN).toReversed(), since: this.since };
  }
}

function shelfOf(event: FailureEvent): Shelf {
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
