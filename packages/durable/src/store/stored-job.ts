// What is written to the store. A change here needs a new format, and old-formats.ts must convert the earlier ones.
import { stringify } from 'safe-stable-stringify';
import type { NoteOwner } from '../../../core/src/internal.js';
import { ApplicationException } from '../../../errors/src/index.js';
import type { KeyUse } from '../../../ledger/src/internal.js';
import type { JobKind } from '../steps/job-definition.js';

/** The format of a job's data. Its journal's lines have formats of their own. */
export const FORMAT = 1;

/** Each argument is boxed, because JSON turns `undefined` in a list into `null`. */
export type StoredArgs = readonly { readonly value?: unknown }[];

/** A job's data. It never changes. */
export interface StoredJob {
  readonly format: number;
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: StoredArgs;
  readonly idempotencyKey: string;
  /** The idempotency keys that a deferred call had sent.  */
  readonly keyUses?: readonly KeyUse[];
  /** For a deferred call: the owner of the notes that its `runOnce` may have written. */
  readonly noteOwner?: Pick<NoteOwner, 'id' | 'deferredAt'>;
  readonly requestId?: string;
  /** Set if the job came through the outbox. Two relays may each queue a copy of one row. */
  readonly outbox?: { readonly row: string; readonly copy: string; readonly reusesTicket?: true };
}

export const ticketReused = (): Error =>
  new ApplicationException('TICKET_REUSED', 'The ticket was already used for another input', { status: 409 });

export const box = (args: readonly unknown[]): StoredArgs => args.map((value) => ({ value }));
export const unbox = (args: StoredArgs): unknown[] => args.map(({ value }) => value);

/** What a job does, as JSON that is the same whatever the order of fields. */
export const workOf = ({ kind, name, args }: StoredJob): string => stringify([kind, name, args]);
