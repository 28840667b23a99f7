// The incidents in the page's payload.

export interface IncidentList {
  /** The server's time, since the browser's clock may be wrong. */
  readonly now: number;
  /** Newest first. Missing until they have been read. */
  readonly rows?: readonly IncidentRow[];
  /** The latest read failed. */
  readonly isAway?: boolean;
}

/** The fields are those of `Incident`. */
export interface IncidentRow {
  readonly id: string;
  readonly dependency: string;
  readonly address: string | undefined;
  readonly startedAt: number;
  readonly endedAt: number | undefined;
  readonly cause: string;
  readonly failedRequests: number;
  readonly saved: Readonly<Record<'retry' | 'hold' | 'fallback', number>>;
  readonly left: Readonly<Record<LeftoverKind, number>>;
  readonly leftovers: readonly LeftoverRow[];
}

export type LeftoverKind = 'waitingJob' | 'deadLetter' | 'failedCompensation' | 'unknownOutcome';

export interface LeftoverRow {
  readonly kind: LeftoverKind;
  readonly operation: string;
  readonly step?: string | undefined;
  readonly requestId?: string | undefined;
  readonly ticket?: string | undefined;
}
