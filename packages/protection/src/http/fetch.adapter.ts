import { isObject, read, type Stop } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter, FailedRead, Protection } from '../adapter/client-adapter.js';
import { type FetchRead, fetchReadOf } from './fetch-read.js';
import { type FirstRequest, FirstRequests } from './first-requests.js';
import { type ConnectOptions, HttpDials } from './http-dials.js';
import { canRedial } from './redial.js';
import { isFromRetryingSdk, overridesMethod } from './request-headers.js';
import { beginRead, type Outcome, resendRead } from './resend-read.js';

interface BeforeConnect {
  readonly connectParams: { readonly hostname: string; readonly port: string; readonly protocol: string };
}

/** Holds the refused connections of `fetch` and of any copy of undici, and sends a lost read of `fetch` again. */
export const fetchAdapter: ClientAdapter = (protection) => ({
  name: 'fetch',
  start(watch) {
    if (!canRedial()) return protection.noteUnsupported('fetch');
    watch.isActive = true;
    expectDials(HttpDials.of(protection), watch);
    if (!isMock(globalThis.fetch)) wrapFetch(protection, watch);
  },
});

/** undici announces a connection, and then calls its connector, which dials at once unless it is the app's own. */
function expectDials(dials: HttpDials, watch: Watch): void {
  watch.listen<BeforeConnect>('undici:client:beforeConnect', ({ connectParams }) => {
    const { hostname, protocol } = connectParams;
    const port = Number(connectParams.port || (protocol === 'https:' ? 443 : 80));
    const isThisDial = (options: ConnectOptions): boolean =>
      options.host === hostname && Number(options.port) === port;
    dials.expected = isThisDial;
    queueMicrotask(() => {
      if (dials.expected === isThisDial) dials.expected = undefined;
    });
  });
}

/** A test's spy, or the `fetch` of nock or msw, keeps its state in properties, which a wrapper would hide. */
const isMock = (fetch: unknown): boolean =>
  !isObject(fetch) || Object.keys(fetch).length + Object.getOwnPropertySymbols(fetch).length > 0;

function wrapFetch(protection: Protection, watch: Watch): void {
  const dials = HttpDials.of(protection);
  const firstRequests = new FirstRequests(watch);
  watch.wrap<unknown>(globalThis, 'fetch', (self, args, fetch) => {
    const signal = signalOf(args[0], args[1]);
    const send = (...given: unknown[]): Promise<Response> =>
      dials.withSignal(signal, () => fetch.apply(self, given) as Promise<Response>);
    const request = fetchReadOf(args[0], args[1]);
    const call = request && beginRead(protection, request.url);
    if (!request || !call) return send(...args);

    let first: FirstRequest;
    const sendRead = (...given: unknown[]): Promise<Response> =>
      firstRequests.follow((first = { wasMade: false }), () => send(...given));
    const firstTry = sendRead(...args);
    if (!first!.wasMade) return firstTry;
    return resendRead(call, firstTry, {
      signal,
      sendAgain: () => sendRead(request.input, request.init),
      describe: (outcome) => describe(outcome, request, first),
      keep,
    });
  });
}

function signalOf(input: unknown, init: unknown): AbortSignal | undefined {
  const given = read(init, 'signal');
  const signal = given === undefined ? read(input, 'signal') : given;
  return signal instanceof AbortSignal ? signal : undefined;
}

function describe(
  outcome: Outcome<Response>,
  request: FetchRead,
  first: FirstRequest,
): FailedRead | undefined {
  const failure =
    outcome.status === 'fulfilled' ? failedStatus(outcome.value) : failureOf(first, outcome.reason);
  if (!failure || overridesMethod(request.url, request.headers)) return undefined;
  return { ...failure, retriesByItself: isFromRetryingSdk(request.headers) || request.isFromKy() };
}

function failedStatus({ status, redirected, headers }: Response): FailedRead | undefined {
  if (status < 400 || redirected) return undefined;
  return { status, retryAfter: headers.get('retry-after'), shouldRetry: headers.get('x-should-retry') };
}

function failureOf(first: FirstRequest, error: unknown): FailedRead | undefined {
  return first.error && first.error === read(error, 'cause') ? { error } : undefined;
}

/** Reads a copy of the body, since the next try may need its connection. */
function keep(outcome: Outcome<Response>): Stop {
  if (outcome.status === 'rejected') return () => undefined;
  const reading = new AbortController();
  const { value: response } = outcome;
  response
    .clone()
    .body?.pipeTo(new WritableStream(), { signal: reading.signal })
    .catch(() => undefined);
  return () => {
    reading.abort();
    response.body?.cancel().catch(() => undefined);
  };
}
