import { z } from 'zod';
import { settingsObject } from '../../options/parse-options.js';
import { limit, name, toBoolean } from '../../options/values.js';
import type { Duration } from '../../time/duration.js';

/** Limits on a call's time. `false` lifts one. */
export interface TimeoutOptions {
  /** Reads `policies[name].timeout`. */
  readonly name?: string;
  /** The limit for one run of the method. Default `'30s'`. */
  readonly attempt?: Duration | false;
  /** The limit for all attempts, waits and queues together. Default: none. */
  readonly total?: Duration | false;
}

export const DEFAULT_ATTEMPT_TIMEOUT_MS = 30_000;

function toLongForm(input: unknown): unknown {
  if (toBoolean(input) === false) return { attempt: false, total: false };
  return typeof input === 'object' ? input : { attempt: input };
}

export const timeoutSchema = z.preprocess(toLongForm, settingsObject({ attempt: limit, total: limit }));
export const namedTimeoutSchema = z.preprocess(
  toLongForm,
  settingsObject({ name, attempt: limit, total: limit }),
);

export type ParsedTimeout = z.output<typeof namedTimeoutSchema>;

/** In milliseconds, where `Infinity` is no limit. */
export interface TimeLimits {
  readonly label: string;
  readonly attempt: number;
  readonly total: number;
  readonly isDefault: boolean;
  /** Nobody asked for the attempt's limit, so it holds only for a call that a client is waiting for. */
  readonly needsClient: boolean;
}
