import { describeError, type ResilienceEvent } from '../../../nest/src/index.js';

const KEPT = 1_000;
const SHOWN = 50;
const MAX_TEXT_LENGTH = 300;

export interface FailureRow {
  readonly at: number;
  readonly requestId: string | undefined;
  readonly operation: string;
  readonly outcome: string;
  readonly message: string;
}

/** The latest failures, without the errors themselves. Routine ones are kept apart, so that a flood of them hides nothing. */
export class RecentFailures {
  private readonly faults: FailureRow[] = [];
  private readonly routine: FailureRow[] = [];

  note(event: ResilienceEvent): void {
    if (event.type !== 'failure' && event.type !== 'error-answer') return;
    const { name, message } = describeError(event.error);
    const isRefusal =
      event.type === 'failure'
        ? event.attempts === 0
        : event.code === 'CIRCUIT_OPEN' || event.code === 'SERVICE_BUSY';
    const isRoutine =
      isRefusal ||
      (event.type === 'failure'
        ? event.kind === 'business' || event.kind === 'cancelled'
        : event.status < 500);
    const outcome =
      event.type === 'error-answer'
        ? `${event.status} ${event.code}`
        : isRefusal
          ? 'refused'
          : `failed ×${event.attempts}`;

    const rows = isRoutine ? this.routine : this.faults;
    const cut = (text: string): string => text.slice(0, MAX_TEXT_LENGTH);
    const row = {
      at: Date.now(),
      requestId: event.requestId,
      operation: cut(event.operation),
      outcome: cut(outcome),
      message: cut(`${name}: ${message}`),
    };
    if (rows.push(row) > KEPT) rows.shift();
  }

  /** Newest first. Only a search shows the routine ones. */
  find(requestId: string): FailureRow[] {
    const rows = requestId
      ? [...this.faults, ...this.routine]
          .filter((row) => row.requestId?.includes(requestId))
          .toSorted((a, b) => a.at - b.at)
      : this.faults;
    return rows.slice(-SHOWN).toReversed();
  }
}
