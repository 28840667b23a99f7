import { randomUUID } from 'node:crypto';
import type { Attempt } from '../../core/src/call/attempt.js';
import { currentRequestId } from '../../core/src/context/scope.js';
import { ProgrammingException } from '../../core/src/exceptions/programming.exception.js';
import type { FetchSettings } from './fetch.options.js';

export interface PreparedRequest {
  readonly target: URL | Request;
  readonly origin: string;
  readonly method: string;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
}

export function prepareRequest(
  input: string | URL | Request,
  init: RequestInit,
  settings: FetchSettings,
  attempt: Attempt | undefined,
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
  if (settings.idempotencyKey && !headers.has('idempotency-key')) {
    add(
      'idempotency-key',
      attempt?.keyFor(`${method} ${url.origin}${url.pathname}`, [url.search, init.body]) ?? randomUUID(),
    );
  }
  return {
    target: request ?? url,
    origin: url.origin,
    method,
    headers,
    signal: init.signal ?? request?.signal,
  };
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
