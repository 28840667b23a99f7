import { Agent, type ClientRequest, type IncomingMessage } from 'node:http';
import { judge } from '../../errors/classify/classify.js';
import { read } from '../../errors/verdict/thrown-value.js';
import { HttpRequest } from '../ledger/http-request.js';
import type { Ledger } from '../ledger/ledger.js';
import { listen, type Stop, type WatchContext, type WatchedRequest, type Watcher, wrap } from './watcher.js';

const mayHaveArrived = (error: unknown): boolean => judge(error).delivery !== 'not-sent';

/** Sees the requests of fetch, undici and node:http, and so of every client that is built on them. */
export const httpWatcher: Watcher = {
  name: 'http',
  start: (context) => [...watchUndici(context), ...watchNodeHttp(context), ...watchStatuses(context)],
};

function watchStatuses(context: WatchContext): Stop[] {
  const senders = new WeakMap<object, WatchedRequest | undefined>();
  const begin = ({ request }: { readonly request: object }): void =>
    void senders.set(request, senders.get(request) ?? context.request());
  const answer = ({ request, response: { statusCode = 0 } }: NodeMessage): void => {
    if (statusCode >= 400) senders.get(request)?.noteAnswer?.(statusCode);
  };
  return [
    ...['undici:request:create', 'http.client.request.created', 'http.client.request.start'].map((channel) =>
      listen(channel, begin),
    ),
    ...['undici:request:headers', 'http.client.response.finish'].map((channel) => listen(channel, answer)),
  ];
}

interface UndiciMessage {
  readonly request: { readonly method: string };
  readonly response: { readonly statusCode: number; readonly headers: unknown };
  readonly error: unknown;
}

function watchUndici(context: WatchContext): Stop[] {
  const requests = new WeakMap<object, HttpRequest>();
  return [
    listen<UndiciMessage>('undici:request:create', ({ request }) => {
      const ledger = context.ledger();
      if (ledger) requests.set(request, new HttpRequest(ledger, request.method));
    }),
    listen<UndiciMessage>('undici:request:headers', ({ request, response: { statusCode, headers } }) => {
      if (statusCode >= 200) requests.get(request)?.answered(statusCode, encodingIn(headers));
    }),
    listen<UndiciMessage>('undici:request:trailers', ({ request }) => requests.get(request)?.end()),
    listen<UndiciMessage>('undici:request:error', ({ request, error }) =>
      requests.get(request)?.failed(mayHaveArrived(error)),
    ),
  ];
}

/** Names and values take turns in a list, except over HTTP/2. */
function encodingIn(headers: unknown): unknown {
  if (!Array.isArray(headers)) return read(headers, 'content-encoding');
  const at = headers.findIndex((each, index) => index % 2 === 0 && /^content-encoding$/i.test(String(each)));
  return at < 0 ? undefined : String(headers[at + 1]);
}

class NodeRequest extends HttpRequest {
  response: IncomingMessage | undefined;

  constructor(ledger: Ledger, method: string) {
    // An answer that nobody reads never says that it has ended.
    super(ledger, method, () => this.response?.complete && this.end());
  }
}

interface NodeMessage {
  readonly request: ClientRequest;
  readonly response: IncomingMessage;
  readonly error: unknown;
}

function watchNodeHttp(context: WatchContext): Stop[] {
  /** `undefined` marks a request that began outside any guarded call. */
  const requests = new WeakMap<object, NodeRequest | undefined>();
  const begin = (request: ClientRequest): void => {
    if (requests.has(request)) return;
    const ledger = context.ledger();
    const entry = ledger && new NodeRequest(ledger, request.method);
    requests.set(request, entry);
    if (entry) request.once('close', () => entry.end());
  };

  return [
    // Node 20 announces a request only once it has a socket and its whole body, which looks like an unseen wait.
    wrap<Agent>(Agent.prototype, 'addRequest', (agent, args, addRequest) => {
      begin(args[0] as ClientRequest);
      return addRequest.apply(agent, args);
    }),
    listen<NodeMessage>('http.client.request.created', ({ request }) => begin(request)),
    listen<NodeMessage>('http.client.request.start', ({ request }) => begin(request)),
    listen<NodeMessage>('http.client.response.finish', ({ request, response }) => {
      const entry = requests.get(request);
      if (!entry) return;
      entry.response = response.once('end', () => entry.end());
      entry.answered(response.statusCode ?? 0, response.headers['content-encoding']);
    }),
    listen<NodeMessage>('http.client.request.error', ({ request, error }) =>
      requests.get(request)?.failed(mayHaveArrived(error)),
    ),
  ];
}
