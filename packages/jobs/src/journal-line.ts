import { readText } from '../../core/src/internal.js';
import type { Entry } from './stored-job.js';

/**
 * The entries of format 2 that a worker of format 1 must not pass over: it would resend a request under a new key,
 * or run a cancelled job. Their lines are no JSON, and such a worker puts back a job whose journal it cannot read.
 */
const FENCED = new Set<Entry['type']>(['keyed', 'deferred-with-keys', 'cancelled']);
const FENCE = 'format 2 ';

export function lineOf(entry: Entry): string {
  return (FENCED.has(entry.type) ? FENCE : '') + JSON.stringify(entry);
}

/** `undefined` for a line that someone else logged. */
export function entryIn(line: string): Entry | undefined {
  try {
    const entry: unknown = JSON.parse(line.startsWith(FENCE) ? line.slice(FENCE.length) : line);
    return readText(entry, 'type') === undefined ? undefined : (entry as Entry);
  } catch {
    return undefined;
  }
}
