import type * as z from 'zod/mini';
import type { Duration, Numeric, Store } from '../../../core/src/index.js';
import {
  boolean,
  callback,
  option,
  positiveDuration,
  settingsObject,
  toBoolean,
  wholeNumber,
} from '../../../options/src/internal.js';

/** What `@Idempotent` accepts. Its functions get the request or, on a message handler, the payload and its context. */
export interface IdempotentOptions {
  /** Answers 400 to a request with no key. Default `false`: it runs as usual. */
  readonly required?: boolean;
  /** Whose keys these are, or `false` if all callers share them. Default: the id of `request.user`, and the host name. */
  readonly scope?: ((...args: never[]) => string | number | undefined) | false;
  /** Finds the key elsewhere than in the header, as in a webhook's event. Such a key runs once among all callers, unless `scope` is set. */
  readonly key?: (...args: never[]) => string | number | undefined;
  /** What must be equal in a repeat, or `false` to leave out the body. Default: the method, the URL and the body. */
  readonly fingerprint?: ((...args: never[]) => unknown) | false;
  /** How long a response is kept. Default `'1d'`, and `'7d'` for an event or for a `key` with no user. */
  readonly keepFor?: Duration;
}

/** How the app keeps the records of `@Idempotent`. */
export interface IdempotencyOptions {
  /** Accepts a store that forgets or, with no store, keeps records in this process's memory. Default `false`. */
  readonly volatile?: boolean;
  /** A process that is silent for this long is taken to have died with its requests. Default `'15s'`. */
  readonly lease?: Duration;
  /** The records that one user may have. Default 100,000. */
  readonly maxPerUser?: Numeric;
}

type Reader = (...args: readonly unknown[]) => unknown;

const readerOrFalse = (advice: string) =>
  option(`use a function, or false to ${advice}`, (input) => {
    if (typeof input === 'function') return input as Reader;
    return toBoolean(input) === false ? (false as const) : undefined;
  });

export const idempotentSchema = settingsObject({
  required: boolean,
  scope: readerOrFalse('share keys'),
  key: callback<Reader>(),
  fingerprint: readerOrFalse('leave out the body'),
  keepFor: positiveDuration,
});

export const idempotencySchema = settingsObject({
  volatile: boolean,
  lease: positiveDuration,
  maxPerUser: wholeNumber(1),
});

export type IdempotentSettings = z.output<typeof idempotentSchema>;
export type AppSettings = { idempotency?: z.output<typeof idempotencySchema>; store?: Store };
