import { isPlain } from '../../../ledger/src/internal.js';
import { callMethod, isObject, read } from '../../../platform/src/internal.js';
import type { Watch, WatchedFile } from '../../../watchers/src/internal.js';
import type { ClientAdapter, FailedRead, Protection } from '../adapter/client-adapter.js';
import { isFromRetryingSdk, overridesMethod, type RequestHeaders } from './request-headers.js';
import { beginRead, isResendable, type Outcome, resendRead } from './resend-read.js';

interface Config {
  adapter?: unknown;
  timeout?: number | string;
  timeoutErrorMessage?: string;
  readonly method?: string;
  readonly url?: string;
  readonly baseURL?: string;
  readonly allowAbsoluteUrls?: boolean;
  readonly params?: unknown;
  readonly data?: unknown;
  readonly headers: RequestHeaders;
  readonly signal?: AbortSignal;
  readonly cancelToken?: unknown;
}

type Send = (config: Config) => Promise<unknown>;

/** Where axios-retry and retry-axios keep their state. */
const RETRY_PLUGINS = ['axios-retry', 'raxConfig'];

function adapterOfBuild(build: Pick<WatchedFile, 'path' | 'esmPaths'>): ClientAdapter {
  return (protection) => ({
    name: 'axios',
    files: [
      {
        ...build,
        package: 'axios',
        majors: [1, 1],
        watch: (exports, watch) => insertAdapter(read(exports, 'default') ?? exports, protection, watch),
      },
    ],
  });
}

/**
 * They send a lost read of axios again, below its interceptors and transforms, which run once. Each build has its own
 * adapter, since an ESM build is looked for only while its adapter has found nothing, and many apps load both.
 */
export const axiosAdapters = [
  adapterOfBuild({ path: /^dist\/node\/axios\.cjs$/ }),
  adapterOfBuild({ path: /^index\.js$/, esmPaths: ['index.js'] }),
];

/** Every instance has bound the public `request` already, so only `_request` reaches those that exist. */
function insertAdapter(axios: unknown, protection: Protection, watch: Watch): void {
  const prototype = read(axios, 'Axios', 'prototype');
  if (!read(prototype, '_request')) return protection.noteUnsupported('axios');
  watch.wrap(prototype, '_request', (instance, args, request) => {
    const hasUrl = typeof args[0] === 'string';
    const given = (hasUrl ? args[1] : args[0]) ?? {};
    const setting = (name: string): unknown => read(given, name) ?? read(instance, 'defaults', name);
    const isRead = isResendable(setting('method') ?? 'get') && (hasUrl || typeof setting('url') === 'string');
    const chosen = setting('adapter');
    const send = isRead && isPlain(given) && (callMethod(axios, 'getAdapter', chosen) as Send | undefined);
    // axios's adapter for `fetch` is covered there, and any other may be a mock or a cache.
    if (!send || read(send, 'adapterName') !== 'http') return request.apply(instance, args);

    const adapter: Send = (config) => {
      if (config.adapter === adapter) config.adapter = chosen;
      return sendRead(config, send, protection);
    };
    const config = { ...given, adapter };
    return request.apply(instance, hasUrl ? [args[0], config] : [config]);
  });
}

function sendRead(config: Config, send: Send, protection: Protection): Promise<unknown> {
  // An interceptor may have changed the request.
  const isRead = isResendable(config.method) && (config.data ?? null) === null && !config.cancelToken;
  const call = isRead && isObject(config.headers) && beginRead(protection, originalUrl(config));
  if (!call) return send(config);
  const query = sharedQuery(config);
  return resendRead(call, send(config), {
    signal: config.signal,
    timeout: Number(config.timeout) || undefined,
    sendAgain: (timeLeft) => sendWithin(timeLeft, config, send),
    describe: (outcome) => describe(outcome, config),
    isUnchanged: () => sharedQuery(config) === query,
    discard: (outcome) => void callMethod(read(responseOf(outcome), 'data'), 'destroy'),
  });
}

/** A URL with the host that the request goes to. */
function originalUrl({ url = '', baseURL, allowAbsoluteUrls }: Config): string {
  const isAbsolute = /^https?:\/\//i.test(url) && allowAbsoluteUrls !== false;
  return String(isAbsolute ? url : (baseURL ?? url));
}

/** axios copies plain parameters, but the app may reuse a `URLSearchParams` for another request. */
const sharedQuery = ({ params }: Config): string => (params instanceof URLSearchParams ? String(params) : '');

/** The response and the error keep this very config, so the app's own values are put back. */
async function sendWithin(timeLeft: number, config: Config, send: Send): Promise<unknown> {
  const { timeout, timeoutErrorMessage } = config;
  if (timeLeft === Infinity) return send(config);
  config.timeout = timeLeft;
  config.timeoutErrorMessage ||= `timeout of ${timeout}ms exceeded`;
  try {
    return await send(config);
  } finally {
    Object.assign(config, { timeout, timeoutErrorMessage });
  }
}

const responseOf = (outcome: Outcome<unknown>): unknown =>
  outcome.status === 'fulfilled' ? outcome.value : read(outcome.reason, 'response');

function describe(outcome: Outcome<unknown>, config: Config): FailedRead | undefined {
  const response = responseOf(outcome);
  const status = Number(read(response, 'status'));
  const error: unknown = outcome.status === 'rejected' ? outcome.reason : undefined;
  if (!error && !(status >= 400)) return undefined;
  // Nothing is written to a mock's socket.
  const wasSent = Number(read(response ?? error, 'request', 'socket', 'bytesWritten')) > 0;
  if (!wasSent || overridesMethod(config.headers)) return undefined;

  const retriesByItself = isFromRetryingSdk(config.headers) || RETRY_PLUGINS.some((name) => name in config);
  if (!(status >= 400)) return { error: socketErrorOf(error), retriesByItself };
  return {
    status,
    retryAfter: read(response, 'headers', 'retry-after') as string | undefined,
    retriesByItself,
  };
}

/** For a connection that is lost within the body, axios makes an error of its own before Node's arrives. */
function socketErrorOf(error: unknown): unknown {
  if (read(error, 'message') !== 'stream has been aborted') return read(error, 'cause') ?? error;
  return Object.assign(new Error('aborted'), { code: 'ECONNRESET' });
}
