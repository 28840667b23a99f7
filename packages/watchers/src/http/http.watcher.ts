import { errorMonitor } from 'node:events';
import { Agent, ClientRequest, type IncomingMessage } from 'node:http';
import {
  addressOfSocket,
  type EndCall,
  errorForStatus,
  httpCall,
  HttpRequest,
  isReadMethod,
  type Ledger,
  onlyOnce,
  toHostAndPort,
  type WatchedRequest,
} from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { Watcher } from '../base/watcher.js';
import { ledgerOfRequest, mayHaveArrived } from './http-senders.js';
import { watchBody } from './stream-bodies.js';
import { unopenedSockets } from './unopened-sockets.js';

interface Sending {
  readonly ledger: Ledger | undefined;
  readonly step: HttpRequest | undefined;
  readonly sender: WatchedRequest | undefined;
  end?: EndCall | undefined;
}

/** Sees the requests of node:http and node:https, and so of axios, got and most SDKs. */
export const httpWatcher: Watcher = {
  name: 'http',
  start(watch) {
    const { context } = watch;
    const requests = new WeakMap<object, Sending>();
    const ledgerOf = (request: ClientRequest): Ledger | undefined =>
      ledgerOfRequest(context, () => request.hasHeader('x-amz-date'));

    const begin = (request: ClientRequest): void => {
      if (requests.has(request) || !(request instanceof ClientRequest)) return;
      const ledger = ledgerOf(request);
      const step = ledger && new HttpRequest(ledger, request.method, request.host);
      requests.set(request, { ledger, step, sender: context.request() });
      if (!step) return;
      const wasOpen = (): boolean => !request.socket || !unopenedSockets.has(request.socket);
      request
        .on(errorMonitor, (error: unknown) => step.onNoResponse(wasOpen() && mayHaveArrived(error)))
        .prependListener('close', () => step.onNoResponse(wasOpen()));
    };

    /** Only the agent, or the socket, knows the port. */
    const recordCall = (request: ClientRequest, address: string | undefined): void => {
      const sending = requests.get(request);
      if (!sending || 'end' in sending || address === undefined) return;
      const call = httpCall(address, request.method, request.path, () => String(request.getHeaderNames()));
      const end = (sending.end = onlyOnce(watch.recordCall(call), sending.sender));
      if (end) request.on(errorMonitor, end).on('close', () => end('closed'));
    };

    // Node 20 announces a request only once it has a socket and its whole body.
    watch.listen<{ request: ClientRequest }>('http.client.request.created', ({ request }) => begin(request));
    watch.wrap(Agent.prototype, 'addRequest', (agent, args, addRequest) => {
      begin(args[0] as ClientRequest);
      recordCall(args[0] as ClientRequest, toHostAndPort(read(args[1], 'host'), read(args[1], 'port')));
      return addRequest.apply(agent, args);
    });
    watch.wrap<ClientRequest>(ClientRequest.prototype, 'onSocket', (request, args, onSocket) => {
      begin(request);
      recordCall(request, addressOfSocket(args[0]));
      return onSocket.apply(request, args);
    });

    // A client that times out rejects at once, and its request closes in a later turn.
    watch.wrap<ClientRequest>(ClientRequest.prototype, 'destroy', (request, args, destroy) => {
      requests.get(request)?.step?.noteProgress();
      return destroy.apply(request, args);
    });

    // An upload that stays open may be fed by an attempt that did not begin it.
    watch.wrap<ClientRequest>(ClientRequest.prototype, 'write', (request, args, write) => {
      const isAnothers = requests.get(request)?.ledger !== context.ledger() && requests.has(request);
      const ledger = isAnothers && !isReadMethod(request.method) ? ledgerOf(request) : undefined;
      if (ledger) new HttpRequest(ledger, request.method, request.host).finish();
      return write.apply(request, args);
    });

    watch.listen<{ request: ClientRequest; response: IncomingMessage }>(
      'http.client.response.finish',
      ({ request, response }) => {
        const { ledger, step, sender, end } = requests.get(request) ?? {};
        const { statusCode = 0 } = response;
        step?.onResponse(statusCode);
        end?.(errorForStatus(statusCode));
        if (statusCode >= 400) sender?.noteAnswer?.(statusCode);
        if (ledger) watchBody(response, ledger);
      },
    );
  },
};
