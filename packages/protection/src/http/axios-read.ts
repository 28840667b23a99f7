import { isObject, read, readText } from '../../../platform/src/internal.js';
import type { FailedRead, Protection } from '../adapter/client-adapter.js';
import { isFromRetryingSdk, overridesMethod, type RequestHeaders } from './request-headers.js';
import { beginRead, isResendable, resendRead } from './resend-read.js';

export interface Config {
  adapter?: unknown;
  readonly timeout?: number | string;
  readonly timeoutErrorMessage?: string;
  readonly method?: string;
  readonly url?: string;
  readonly baseURL?: string;
  readonly allowAbsoluteUrls?: boolean;
  readonly params?: unknown;
  readonly paramsSerializer?: unknown;
  readonly data?: unknown;
  readonly responseType?: string;
  readonly headers: RequestHeaders;
  readonly signal?: AbortSignal;
  readonly cancelToken?: { readonly reason?: unknown };
}

export type Send = (config: Config) => Promise<unknown>;

/** Where axios-retry and retry-axios keep their state. */
const RETRY_PLUGINS = ['axios-retry', 'raxConfig'];

/** Sends a request through axios's own adapter, and again if it is a read that was lost. */
export function sendRead(config: Config, send: Send, protection: Protection): Promise<unknown> {
  // An interceptor may have changed the request.
  const isRead = isResendable(config.method) && (config.data ?? null) === null;
  const call = isRead && isObject(config.headers) && beginRead(protection, originalUrl(config));
  if (!call) return send(config);
  let sentPath = '';
  return resendRead(call, send(config), {
    signal: config.signal,
    isCancelled: () => !!config.cancelToken?.reason,
    timeout: Number(config.timeout) || undefined,
    sendAgain: (timeLeft) =>
      sendWith({ ...sameQuery(config, sentPath), ...within(timeLeft, config) }, config, send),
    describe(outcome) {
      const error: unknown = outcome.status === 'rejected' ? outcome.reason : undefined;
      const response = outcome.status === 'fulfilled' ? outcome.value : read(error, 'response');
      const failure = failureOf(error, response, config);
      const path = failure && pathOfOnlyRequest(read(response ?? error, 'request'));
      if (!path || overridesMethod(path, config.headers)) return undefined;
      sentPath = path;
      const hasPlugin = RETRY_PLUGINS.some((name) => name in config);
      return { ...failure, retriesByItself: hasPlugin || isFromRetryingSdk(config.headers) };
    },
  });
}

/** A URL with the host that the request goes to. */
function originalUrl({ url = '', baseURL, allowAbsoluteUrls }: Config): string {
  const isAbsolute = /^https?:\/\//i.test(url) && allowAbsoluteUrls !== false;
  return String(isAbsolute ? url : (baseURL ?? url));
}

function failureOf(error: unknown, response: unknown, config: Config): FailedRead | undefined {
  const status = Number(read(response, 'status'));
  if (!(status >= 400)) return error ? { error: socketErrorOf(error) } : undefined;
  // An unread stream holds a connection that the next try may need.
  if (config.responseType === 'stream') return undefined;
  const header = (name: string): string | undefined => readText(response, 'headers', name);
  return { status, retryAfter: header('retry-after'), shouldRetry: header('x-should-retry') };
}

/** For a connection that is lost within the body, axios makes an error of its own before Node's arrives. */
function socketErrorOf(error: unknown): unknown {
  if (read(error, 'message') !== 'stream has been aborted') return read(error, 'cause') ?? error;
  return Object.assign(new Error('aborted'), { code: 'ECONNRESET' });
}

/** Returns `undefined` after a redirect, whose first request was answered, and for a mock, whose socket gets no data. */
function pathOfOnlyRequest(request: unknown): string | undefined {
  const sent = read(request, '_currentRequest') ?? request;
  const isRedirected = Number(read(sent, '_redirectable', '_redirectCount')) > 0;
  const wasSent = Number(read(sent, 'socket', 'bytesWritten')) > 0;
  return wasSent && !isRedirected ? (read(sent, 'path') as string | undefined) : undefined;
}

/** The query as it was sent, since the app's serializer runs once, and its parameters may have changed. */
function sameQuery({ url = '', params }: Config, sentPath: string): Partial<Config> {
  const query = sentPath.split('?').slice(1).join('?');
  return params
    ? { url: url.split(/[?#]/)[0]!, params: {}, paramsSerializer: { serialize: () => query } }
    : {};
}

function within(timeLeft: number, { timeout, timeoutErrorMessage }: Config): Partial<Config> {
  if (timeLeft === Infinity) return {};
  return {
    timeout: timeLeft,
    timeoutErrorMessage: timeoutErrorMessage ?? `timeout of ${timeout}ms exceeded`,
  };
}

/** The response and the error keep this very config, so the app's own values are put back. */
async function sendWith(changes: Partial<Config>, config: Config, send: Send): Promise<unknown> {
  const original = Object.fromEntries(Object.keys(changes).map((name) => [name, read(config, name)]));
  try {
    return await send(Object.assign(config, changes));
  } finally {
    Object.assign(config, original);
  }
}
