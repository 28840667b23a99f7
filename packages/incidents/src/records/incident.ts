/** An outage of one dependency, added up across the fleet. Times are in milliseconds since 1970. */
export interface Incident {
  /** Made of the dependency and the start. */
  readonly id: string;
  /** The name of the policy that guards the calls, or else the address. */
  readonly dependency: string;
  /** The `host:port` that was seen to fail, as in `dependencies()`. */
  readonly address: string | undefined;
  /** The time of the first failure. */
  readonly startedAt: number;
  /** The time of the last failure, or `undefined` while the outage lasts. */
  readonly endedAt: number | undefined;
  /** The first error, cleaned as in the log. */
  readonly cause: string;
  /** How many requests got a 5xx. */
  readonly failedRequests: number;
  /** How many requests met the outage and still got no 5xx, by what saved them. */
  readonly saved: { readonly retry: number; readonly hold: number; readonly fallback: number };
  /** How much is still left to mend, by kind. */
  readonly left: Readonly<Record<Leftover['kind'], number>>;
  /** What `left` counts, oldest first. A long list is cut short. */
  readonly leftovers: readonly Leftover[];
}

/** Something that an incident left unfinished. */
export interface Leftover {
  /** An `unknownOutcome` is a call that failed after its write was sent, so the write may have happened. */
  readonly kind: 'waitingJob' | 'deadLetter' | 'failedCompensation' | 'unknownOutcome';
  /** The method or the plan. */
  readonly operation: string;
  /** The plan's step whose compensation failed. */
  readonly step?: string | undefined;
  readonly requestId?: string | undefined;
  /** Names the job or the dead letter. */
  readonly ticket?: string | undefined;
  readonly at: number;
}
