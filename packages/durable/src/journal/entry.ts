// What is written to the store. A change here needs a new format, and old-formats.ts must convert the earlier ones.
import type { IdempotencyKeys, KeyHistory, KeyUse } from '../../../ledger/src/internal.js';
import type { StoredArgs } from '../store/stored-job.js';
import type { StoredFailure } from './stored-failure.js';

export type StoredEnding =
  | { readonly result?: unknown; readonly isResultDropped?: true }
  | { readonly failure: StoredFailure; readonly isInDoubt: boolean; readonly gaveUp?: GaveUp | undefined };

/** Why a transient failure was not tried again. */
export type GaveUp = 'out-of-time' | 'max-tries';

/** Why no worker could run a job: none knows its name or format, or its plan no longer fits its journal. */
export type UnrunnableReason = 'not-runnable' | 'plan-changed';

/** A line of a job's journal. `unit` and `of` are the stored names for a step's id. Times are milliseconds since 1970. */
export type Entry =
  | {
      readonly type: 'began';
      readonly unit: string;
      readonly run: string;
      readonly at: number;
      readonly args?: StoredArgs;
      readonly secret?: string;
      /** How the run derives its idempotency keys. */
      readonly keysByPayload: true;
      /** Never stored. It is set as a line is read, if its keys were derived in another way. */
      readonly keyScheme?: KeyScheme;
      /** What the code said of the step when it ran. Unknown if missing. */
      readonly tool?: string;
      readonly compensate?: string | undefined;
      readonly idempotent?: boolean;
    }
  | { readonly type: 'cancelled' }
  // A plan's deadline has passed.
  | { readonly type: 'expired' }
  // A plan has ended, and can no longer be cancelled.
  | { readonly type: 'closed' }
  // A worker could not run the job, and left it for another.
  | { readonly type: 'unrunnable'; readonly at: number }
  // The job goes on and forgets nothing: a worker that was taken for dead has reported or, with `at`, it may be runnable again.
  | { readonly type: 'revived'; readonly at?: number; readonly byPerson?: true }
  | ({ readonly type: 'keyed'; readonly of: string } & KeyUse)
  | {
      readonly type: 'postponed';
      readonly unit: string;
      readonly until: number;
      readonly failure: StoredFailure;
      readonly isInDoubt: boolean;
      /** A shutdown cut the try short, or one of our policies refused it, so it does not count. */
      readonly isInterrupted?: true | undefined;
      /** Set if a rate limit refused the try, and `until` is its turn. `line` stands for the limit and its key. */
      readonly turn?: { readonly line: string; readonly givenAt: number };
      /** The part of this wait that does not count towards `retry.for`. */
      readonly excusedMs?: number | undefined;
    }
  | { readonly type: 'awaiting'; readonly unit: string; readonly until: number }
  | { readonly type: 'ended'; readonly unit: string; readonly ending: StoredEnding; readonly by?: string }
  | {
      readonly type: 'died';
      readonly at: number;
      readonly failure: StoredFailure;
      readonly result?: unknown;
      /** The step of a plan that a person must look at. */
      readonly unit?: string | undefined;
      readonly unrunnable?: UnrunnableReason | undefined;
    }
  | ({ readonly type: 'replayed' } & Resumption)
  // Not a kind of `replayed`, since a worker that does not know it must not run the step again.
  | ({
      readonly type: 'resolved';
      readonly unit: string;
      readonly result: unknown;
      readonly by: string;
    } & Resumption);

/** A person lets a dead letter go on. */
export interface Resumption {
  /** The index of the `died` entry that the person saw. */
  readonly death: number;
  /** The steps in doubt that the dead letter did not name, so that nobody has checked them.  */
  readonly unchecked: { readonly units: readonly string[]; readonly at: number };
}

export type KeyScheme = new (history: KeyHistory) => IdempotencyKeys;

export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;
