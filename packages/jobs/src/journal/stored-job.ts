// What is written to Redis. A change here needs a new format, and the old ones must still be read.
import { stringify } from 'safe-stable-stringify';
import { ApplicationException } from '../../../core/src/index.js';
import type { KeyUse } from '../../../ledger/src/internal.js';
import { readText } from '../../../platform/src/internal.js';
import type { JobKind, StoredFailure } from '../dead-letters.js';

/** That of a job's data. Its journal may hold lines of formats 2 and 3. */
export const FORMAT = 1;

/** Each argument is boxed, because JSON turns `undefined` in a list into `null`. */
export type StoredArgs = readonly { readonly value?: unknown }[];

/** A BullMQ job's data. It never changes. */
export interface StoredJob {
  readonly format: number;
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: StoredArgs;
  readonly idempotencyKey: string;
  /** The idempotency keys that a deferred call had sent. It is missing where they were numbered. */
  readonly keyUses?: readonly KeyUse[];
  readonly requestId?: string;
  /** It came through the outbox. Two relays may each queue a copy of one row. */
  readonly outbox?: { readonly row: string; readonly copy: string; readonly reusesTicket?: true };
}

export const ticketReused = (): Error =>
  new ApplicationException('TICKET_REUSED', 'The ticket was already used for another input', { status: 409 });

export type StoredEnding =
  | { readonly result?: unknown; readonly isResultDropped?: true }
  | { readonly failure: StoredFailure; readonly isInDoubt: boolean; readonly gaveUp?: GaveUp | undefined };

/** Why a transient failure was not tried again. */
export type GaveUp = 'out-of-time' | 'max-tries';

/** Why no worker could run a job: none knows its name or format, or its plan no longer fits its journal. */
export type UnrunnableReason = 'not-runnable' | 'plan-changed';

/** A line of the job's log, which is its journal. Times are milliseconds since 1970. */
export type Entry =
  | {
      readonly type: 'began';
      readonly unit: string;
      readonly run: string;
      readonly at: number;
      readonly args?: StoredArgs;
      readonly secret?: string;
      /** Missing if the run numbered its idempotency keys. */
      readonly keysByPayload?: true;
      /** What the code said of the unit when it ran. These are missing before format 3. */
      readonly tool?: string;
      readonly compensate?: string | undefined;
      readonly idempotent?: boolean;
    }
  | { readonly type: 'cancelled' }
  // A plan has ended, and can no longer be cancelled.
  | { readonly type: 'closed' }
  // A worker could not run the job, and left it for another.
  | { readonly type: 'unrunnable'; readonly at: number }
  // The job goes on and forgets nothing: a worker that was taken for dead has reported or, with `at`, it may be runnable again.
  | { readonly type: 'revived'; readonly at?: number }
  | ({ readonly type: 'keyed'; readonly of: string } & KeyUse)
  | {
      readonly type: 'postponed';
      readonly unit: string;
      readonly until: number;
      readonly failure: StoredFailure;
      readonly isInDoubt: boolean;
      /** A shutdown cut the try short, or one of our policies refused it, so it does not count. */
      readonly isInterrupted?: true | undefined;
    }
  | { readonly type: 'awaiting'; readonly unit: string; readonly until: number }
  | { readonly type: 'ended'; readonly unit: string; readonly ending: StoredEnding; readonly by?: string }
  | {
      readonly type: 'died';
      readonly at: number;
      readonly failure: StoredFailure;
      readonly result?: unknown;
      /** The unit of a plan that a person must look at. */
      readonly unit?: string | undefined;
      readonly unrunnable?: UnrunnableReason | undefined;
    }
  | {
      readonly type: 'replayed';
      readonly death: number;
      /** The units in doubt that the dead letter did not name, so that nobody has checked them. Missing before format 3. */
      readonly unchecked?: { readonly units: readonly string[]; readonly at: number };
    };

export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export const box = (args: readonly unknown[]): StoredArgs => args.map((value) => ({ value }));
export const unbox = (args: StoredArgs): unknown[] => args.map(({ value }) => value);

/** BullMQ refuses an id with a colon, and one that is a number. */
export const jobIdOf = (ticket: string): string => `t-${Buffer.from(ticket).toString('base64url')}`;

export const ticketOf = (jobId: string): string => String(Buffer.from(jobId.slice('t-'.length), 'base64url'));

/** As JSON, and whatever the order of fields. */
export function isSameWork(first: StoredJob, second: StoredJob): boolean {
  const workOf = ({ kind, name, args }: StoredJob): string => stringify([kind, name, args]);
  return workOf(first) === workOf(second);
}

/** `undefined` for a line that someone else logged. Release 0.2.0 began some lines with their format. */
export function entryIn(line: string): Entry | undefined {
  try {
    const entry: unknown = JSON.parse(line.replace(/^format 2 /, ''));
    return readText(entry, 'type') === undefined ? undefined : (entry as Entry);
  } catch {
    return undefined;
  }
}
