// The entries of a job's journal, as workers, callbacks and people write them.
/* oxlint-disable no-restricted-imports -- The journal has no public entry. */
import type { Entry, EntryOf } from '../../../packages/durable/src/journal/entry.js';
import { Journal } from '../../../packages/durable/src/journal/journal.js';
import type { StoredFailure } from '../../../packages/durable/src/journal/stored-failure.js';
import type { JobLog } from '../../../packages/durable/src/store/job-store.js';

export const FAILURE: StoredFailure = {
  name: 'Error',
  message: 'The dependency is down',
  kind: 'system',
  delivery: 'not-sent',
  status: 503,
  code: 'DOWN',
  publicMessage: 'Service unavailable',
};

type Fields<Type extends Entry['type']> = Partial<EntryOf<Type>>;

export const began = (unit: string, fields?: Fields<'began'>): Entry => ({
  type: 'began',
  unit,
  run: 'first',
  at: 1_000,
  keysByPayload: true,
  ...fields,
});

export const postponed = (unit: string, fields?: Fields<'postponed'>): Entry => ({
  type: 'postponed',
  unit,
  until: 2_000,
  failure: FAILURE,
  isInDoubt: false,
  ...fields,
});

export const awaiting = (unit: string, until = 9_000): Entry => ({ type: 'awaiting', unit, until });

/** `by` is set for a callback. */
export const succeeded = (unit: string, result: unknown = 'done', by?: string): Entry => ({
  type: 'ended',
  unit,
  ending: { result },
  by,
});

export const failed = (unit: string, fields?: object, by?: string): Entry => ({
  type: 'ended',
  unit,
  ending: { failure: FAILURE, isInDoubt: false, ...fields },
  by,
});

export const died = (fields?: Fields<'died'>): Entry => ({
  type: 'died',
  at: 5_000,
  failure: FAILURE,
  ...fields,
});

export function logOf(lines: string[]): JobLog {
  return {
    append: async (line) => lines.push(line),
    readFrom: async (index) => ({ lines: lines.slice(index), length: lines.length }),
  };
}

export const journalOf = (...entries: Entry[]): Promise<Journal> =>
  Journal.read(logOf(entries.map((entry) => JSON.stringify(entry))));
