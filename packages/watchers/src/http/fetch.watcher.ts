import {
  type EndCall,
  errorForStatus,
  httpCall,
  HttpRequest,
  onlyOnce,
  type WatchedRequest,
} from '../../../ledger/src/internal.js';
import { nodeGlobal } from '../../../platform/src/internal.js';
import { markSocket } from '../base/known-sockets.js';
import type { Watcher } from '../base/watcher.js';
import { watchBodies } from './fetch-bodies.js';
import { ledgerOfRequest, mayHaveArrived } from './http-senders.js';

interface Message {
  readonly request: {
    readonly method: string;
    readonly origin: string | URL;
    readonly path: string;
    readonly headers: unknown;
    readonly upgrade: unknown;
  };
  readonly response: { readonly statusCode: number };
  readonly socket: object;
  readonly error: unknown;
}

interface Sending {
  readonly step: HttpRequest | undefined;
  readonly sender: WatchedRequest | undefined;
  readonly end: EndCall | undefined;
}

/** Sees the requests of `fetch` and of any copy of undici, on their channels. */
export const fetchWatcher: Watcher = {
  name: 'fetch',
  start(watch) {
    const { context } = watch;
    const requests = new WeakMap<object, Sending>();
    let watchesBodies = false;
    watch.isActive = true;

    watch.listen<Message>('undici:request:create', ({ request }) => {
      // Only now, since reading the global loads undici.
      if (!watchesBodies) watchBodies(nodeGlobal.Response.prototype, watch);
      watchesBodies = true;
      // No channel tells of the end of a tunnel's or a WebSocket's request.
      if (request.upgrade || request.method === 'CONNECT') return;
      const ledger = ledgerOfRequest(context, () => String(request.headers).includes('AWS4-'));
      const step = ledger && new HttpRequest(ledger, request.method, String(request.origin));
      const sender = context.request();
      const end = onlyOnce(
        watch.recordCall(
          httpCall(String(request.origin), request.method, request.path, () => String(request.headers)),
        ),
        sender,
      );
      requests.set(request, { step, sender, end });
    });
    watch.listen<Message>('undici:client:connected', ({ socket }) => markSocket(socket));
    watch.listen<Message>('undici:client:sendHeaders', ({ request, socket }) =>
      markSocket(socket, !request.upgrade),
    );
    watch.listen<Message>('undici:request:headers', ({ request, response: { statusCode } }) => {
      const sending = requests.get(request);
      if (statusCode >= 200) sending?.step?.onResponse(statusCode);
      if (statusCode >= 200) sending?.end?.(errorForStatus(statusCode));
      if (statusCode >= 400) sending?.sender?.noteAnswer?.(statusCode);
    });
    watch.listen<Message>('undici:request:error', ({ request, error }) => {
      requests.get(request)?.step?.onNoResponse(mayHaveArrived(error));
      requests.get(request)?.end?.(error);
    });
  },
};
