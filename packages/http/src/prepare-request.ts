import { currentRequestId, ProgrammingException } from '../../core/src/index.js';
import { attemptIn, currentScope, keyOfRequest } from '../../core/src/internal.js';
import type { FetchSettings } from './fetch.options.js';
import { propagate, type Propagated } from './propagate.js';

export interface PreparedRequest {
  readonly target: URL | Request;
  readonly origin: string;
  readonly method: string;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  readonly key: ReturnType<typeof keyOfRequest> | undefined;
  /** The names of the headers that `propagate` added, and where they may go. */
  readonly propagated: Propagated | undefined;
}

export function prepareRequest(
  input: string | URL | Request,
  init: RequestInit,
  settings: FetchSettings,
  readLimitMs: number,
): PreparedRequest {
  const request = input instanceof Request ? input : undefined;
  const url = resolveUrl(input instanceof Request ? input.url : String(input), settings.baseUrl);
  const method = (init.method ?? request?.method ?? 'GET').toUpperCase();

  const headers = new Headers(init.headers ?? request?.headers);
  const add = (name: string, value: string | undefined): void => {
    if (value !== undefined && !headers.has(name)) headers.set(name, value);
  };
  if (url.origin === (settings.baseUrl ?? url).origin)
    settings.headers?.forEach((value, name) => add(name, value));
  if (settings.forwardRequestId) add('x-request-id', currentRequestId());
  const propagated = propagate(headers, url, readLimitMs);
  const wantsKey = settings.idempotencyKey === true && !headers.has('idempotency-key');
  const key = wantsKey ? keyFor(method, url, init.body ?? request?.body) : undefined;
  if (headers.has('idempotency-key')) attemptIn(currentScope())?.call.keys.noteOwnKey();
  add('idempotency-key', key?.value);
  return {
    target: request ?? url,
    origin: url.origin,
    method,
    headers,
    key,
    propagated,
    signal: init.signal ?? request?.signal,
  };
}

function keyFor(method: string, url: URL, body: unknown): ReturnType<typeof keyOfRequest> {
  return keyOfRequest({
    target: `${method} ${url.origin}${url.pathname}`,
    payload: [url.search, body],
    advice: 'give the request an idempotency-key header of your own',
  });
}

/** Joins as text, so that the base keeps its path and `//host` cannot lead to another host. */
function resolveUrl(input: string, base: URL | undefined): URL {
  if (/^https?:\/\//i.test(input)) return new URL(input);
  if (!base)
    throw new ProgrammingException(
      'createFetch: the URL is not an absolute http or https one; give one, or set baseUrl.',
    );
  if (input === '' || input.startsWith('?')) return new URL(base.href + input);
  return new URL(`${base.href.replace(/\/$/, '')}/${input.replace(/^\//, '')}`);
}
