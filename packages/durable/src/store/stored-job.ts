// What is written to the store. A change here needs a new format, and old-formats.ts must convert the earlier ones.
import { createHash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import type { NoteOwner } from '../../../core/src/internal.js';
import { ApplicationException } from '../../../errors/src/index.js';
import type { KeyUse } from '../../../ledger/src/internal.js';
import type { PriorityLevel } from '../../../options/src/internal.js';
import type { JobKind } from '../steps/job-definition.js';

/** The formats of a job's data, and of the outbox row that holds it. Its journal's lines have formats of their own. */
export const FORMATS: readonly number[] = [1, 2];

/** Each argument is boxed, because JSON turns `undefined` in a list into `null`. */
export type StoredArgs = readonly { readonly value?: unknown }[];

/** A job's data. It never changes. */
export interface StoredJob {
  readonly format: number;
  /** Unique in the store. For a tenant's job it is the user's ticket with a suffix; see `job-id.ts`. */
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
  /** `null` if the app had tenants and none was current. Missing if the app had no `tenant` option. */
  readonly tenant?: string | null | undefined;
  /** What the tool's `queue.key` returned. */
  readonly key?: string | undefined;
  /** How many jobs of its group may run at once. Every job with a `key` has one. */
  readonly limit?: number | undefined;
  /** The jobs behind it in its group wait until it has ended. */
  readonly ordered?: true | undefined;
  /** Missing for `'normal'`. */
  readonly priority?: Exclude<PriorityLevel, 'normal'> | undefined;
  /** The job starts no sooner than this, in milliseconds since 1970. */
  readonly startAt?: number | undefined;
  /** No step or try of the plan starts after this, in milliseconds since 1970. */
  readonly deadline?: number | undefined;
}

/** A worker or relay that knows only format 1 would ignore these fields, so it must leave such a job alone. */
export function formatOf({
  tenant,
  limit,
  startAt,
  deadline,
}: Pick<StoredJob, 'tenant' | 'limit' | 'startAt' | 'deadline'>): number {
  return typeof tenant === 'string' || (limit ?? startAt ?? deadline) !== undefined ? 2 : 1;
}

/** A digest that names the jobs which share a `limit`: one tenant's jobs of a tool and key or, with no key, all of the tool's. */
export function groupOf({ name, tenant, key, limit }: StoredJob): string | undefined {
  if (limit === undefined) return undefined;
  const parts = key === undefined ? [name] : [name, key, tenant ?? null];
  return createHash('sha256').update(JSON.stringify(parts)).digest('base64url').slice(0, 22);
}

export const ticketReused = (): Error =>
  new ApplicationException('TICKET_REUSED', 'The ticket was already used for another input', { status: 409 });

export const box = (args: readonly unknown[]): StoredArgs => args.map((value) => ({ value }));
export const unbox = (args: StoredArgs): unknown[] => args.map(({ value }) => value);

/** What a job does, as JSON that is the same whatever the order of fields. */
export const workOf = ({ kind, name, args }: StoredJob): string => stringify([kind, name, args]);
