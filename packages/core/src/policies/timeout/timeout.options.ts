import type * as z from 'zod/mini';
import { limit, name, preprocess, settingsObject, toBoolean } from '../../../../options/src/internal.js';
import type { Duration } from '../../../../platform/src/internal.js';

/** Limits on a call's time. `false` lifts one. */
export interface TimeoutOptions {
  /** Reads `policies[name].timeout`. */
  readonly name?: string;
  /** The limit for one run of the method. Default `'30s'`; `'5m'` once it has begun a write; `'15m'` if queued. */
  readonly attempt?: Duration | false;
  /** The limit for all attempts, waits and queues together. Default: none. */
  readonly total?: Duration | false;
  /** For a stream: the longest wait for each value after the first. The consumer's time does not count. Default: none. */
  readonly idle?: Duration | false;
  /** For a stream: the limit for the whole of it. Default: none. */
  readonly stream?: Duration | false;
}

export const DEFAULT_ATTEMPT_TIMEOUT_MS = 30_000;
/** The default limit for a method that would leave a write half done. */
export const DEFAULT_WRITING_TIMEOUT_MS = 300_000;
/** No client waits for a queued call, and slow work is what queues are for. */
export const DEFAULT_QUEUED_TIMEOUT_MS = 900_000;

function toLongForm(input: unknown): unknown {
  if (toBoolean(input) === false) return { attempt: false, total: false, idle: false, stream: false };
  return typeof input === 'object' ? input : { attempt: input };
}

const shape = { attempt: limit, total: limit, idle: limit, stream: limit };

export const timeoutSchema = preprocess(toLongForm, settingsObject(shape));
export const namedTimeoutSchema = preprocess(toLongForm, settingsObject({ name, ...shape }));

export type ParsedTimeout = z.output<typeof namedTimeoutSchema>;

/** In milliseconds, where `Infinity` is no limit. */
export interface TimeLimits {
  readonly label: string;
  readonly attempt: number;
  readonly total: number;
  readonly idle: number;
  readonly stream: number;
  readonly isDefault: boolean;
  readonly hasFallback: boolean;
  /** Nobody asked for the attempt's limit, so it holds only for a call that a client is waiting for. */
  readonly needsClient: boolean;
}
