import { currentRequestId, ProgrammingException } from '../../core/src/index.js';
import { attemptIn, currentScope, keyOfRequest, Propagation } from '../../core/src/internal.js';
import type { FetchSettings } from './fetch.options.js';

/** The headers that `propagate` gave a request. */
export interface Propagated {
  /** Removes these headers if a redirect has led to a host outside `to`. */
  confine(origin: string, headers: Readonly<Record<string, unknown>>): Readonly<Record<string, unknown>>;
}

export interface PreparedRequest {
  readonly target: URL | Request;
  readonly origin: string;
  readonly method: string;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  readonly key: ReturnType<typeof keyOfRequest> | undefined;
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
  const signal = init.signal ?? request?.signal;
  return { target: request ?? url, origin: url.origin, method, headers, key, propagated, signal };
}

/** Adds the request id and the time that is left, if the host is one of the app's own. */
function propagate(headers: Headers, url: URL, limitMs: number): Propagated | undefined {
  const reach = Propagation.currentAllowlist();
  if (!reach?.reaches(url.origin)) return undefined;
  const added = new Map(Object.entries(Propagation.headers(limitMs)).filter(([name]) => !headers.has(name)));
  for (const [name, value] of added) headers.set(name, value);
  return {
    confine: (origin, all) =>
      reach.reaches(origin)
        ? all
        : Object.fromEntries(Object.entries(all).filter(([name]) => !added.has(name))),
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
