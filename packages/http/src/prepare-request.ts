import { randomUUID } from 'node:crypto';
import { currentRequestId, ProgrammingException } from '../../core/src/index.js';
import { attemptIn, currentScope, IdempotencyKey } from '../../core/src/internal.js';
import type { FetchSettings } from './fetch.options.js';

export interface PreparedRequest {
  readonly target: URL | Request;
  readonly origin: string;
  readonly method: string;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  readonly key: IdempotencyKey | undefined;
}

export function prepareRequest(
  input: string | URL | Request,
  init: RequestInit,
  settings: FetchSettings,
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
    signal: init.signal ?? request?.signal,
  };
}

/** Even if the method has ended: the rest of a failed `Promise.all` is sent again by the next attempt. */
function keyFor(method: string, url: URL, body: unknown): IdempotencyKey {
  const attempt = attemptIn(currentScope());
  if (!attempt) return new IdempotencyKey(randomUUID());
  return attempt.call.keys.issue(attempt, {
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
