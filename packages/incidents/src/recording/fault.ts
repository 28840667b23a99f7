import { cleanText } from '../../../errors/src/internal.js';
import { describeError } from '../../../nest/src/index.js';
import type { Source } from '../records/outage-record.js';

const MAX_CAUSE_LENGTH = 300;

/** One failure of a dependency. */
export interface Fault extends Source {
  /** An error, an HTTP status or an error's code. */
  readonly cause: unknown;
  /** When it failed or, for a timeout, when the wait began. */
  readonly since: number;
  /** It ended an unguarded write that may have happened. */
  readonly isWriteInDoubt?: boolean;
}

export function describeCause({ cause }: Fault): string {
  if (typeof cause === 'number') return `HTTP ${cause}`;
  if (typeof cause === 'string') return cleanText(cause).slice(0, MAX_CAUSE_LENGTH);
  const described = describeError(cause);
  const { name, message } = described.rootCause ?? described;
  return `${name}: ${message}`.slice(0, MAX_CAUSE_LENGTH);
}
