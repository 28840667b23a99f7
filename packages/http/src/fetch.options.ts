import type * as z from 'zod/mini';
import type { Duration } from '../../core/src/index.js';
import { boolean, limit, option, positiveDuration, settingsObject } from '../../options/src/internal.js';
import { unlessThrown } from '../../platform/src/internal.js';

/** What `createFetch` accepts. */
export interface FetchOptions {
  /** Put before every relative URL. Its own path is kept. */
  readonly baseUrl?: string | URL;
  /** The limit for making the connection, TLS included. Default `'3s'`. */
  readonly connect?: Duration;
  /** The limit from the connection to the end of the body, or `false` for a stream. Default `'15s'`. */
  readonly read?: Duration | false;
  /** Sent with every request, unless it goes to another origin than `baseUrl`. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Sends `x-request-id`. Default `false`. */
  readonly forwardRequestId?: boolean;
  /** Sends `idempotency-key`, one per request and the same on every attempt. Default `false`. */
  readonly idempotencyKey?: boolean;
}

function toBaseUrl(input: unknown): URL | undefined {
  const text = input instanceof URL ? input.href : input;
  const url = typeof text === 'string' && URL.canParse(text) ? new URL(text) : undefined;
  return url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname ? url : undefined;
}

function toHeaders(input: unknown): Headers | undefined {
  const isComplete = (): boolean => !Object.values(input as object).includes(undefined);
  return unlessThrown(() => (isComplete() ? new Headers(input as Record<string, string>) : undefined));
}

export const fetchSchema = settingsObject({
  baseUrl: option('use an http or https URL with no query or credentials', toBaseUrl),
  connect: positiveDuration,
  read: limit,
  headers: option('use an object of header names and their text, with none undefined', toHeaders),
  forwardRequestId: boolean,
  idempotencyKey: boolean,
});

export type FetchSettings = z.output<typeof fetchSchema>;
