import { errorMonitor } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import { Duplex } from 'node:stream';
import { isRefusedStream } from '../../../errors/src/internal.js';
import {
  addressOfSocket,
  type EndCall,
  errorForStatus,
  httpCall,
  HttpRequest,
  onlyOnce,
} from '../../../ledger/src/internal.js';
import { read, readText } from '../../../platform/src/internal.js';
import { isKnownSocket } from '../base/known-sockets.js';
import { reportingThrow } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { ledgerOfRequest } from './http-senders.js';
import { watchBody } from './stream-bodies.js';

let sessionPrototype: object | undefined;

/** Node does not export the class, so a session is made over a stream that leads nowhere. */
export function http2SessionPrototype(): object {
  if (sessionPrototype) return sessionPrototype;
  const nowhere = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const session = connect('http://localhost', { createConnection: () => nowhere });
  session.on('error', () => undefined).destroy();
  return (sessionPrototype = Object.getPrototypeOf(session) as object);
}

/** HTTP/2 writes past its socket's `write`, so its requests are watched at the session. */
export const http2Watcher: Watcher = {
  name: 'http2',
  start(watch) {
    const prototype = http2SessionPrototype();
    watch.wrap<ClientHttp2Session>(prototype, 'request', (session, args, request) => {
      const endCall = onlyOnce(recordCall(session, args[0], watch));
      const stream = reportingThrow(endCall, () => request.apply(session, args) as ClientHttp2Stream);
      if (endCall)
        stream
          .once('response', (answer) => endCall(errorForStatus(answer[':status'] ?? 0)))
          .once('close', () => endCall('closed'));
      const headers = stream.sentHeaders;
      const ledger = ledgerOfRequest(watch.context, () => read(headers, 'x-amz-date') !== undefined);
      // undici reports its requests on its channels.
      if (!ledger || isKnownSocket(session.socket)) return stream;
      const step = new HttpRequest(
        ledger,
        readText(headers, ':method') ?? 'POST',
        readText(headers, ':authority'),
      );
      let wasSent = !stream.pending;
      const end = (error?: unknown): void => step.onNoResponse(wasSent && !isRefusedStream(error));
      return stream
        .once('ready', () => (wasSent = true))
        .once('response', (answer) => {
          step.onResponse(answer[':status'] ?? 0);
          watchBody(stream, ledger);
        })
        .once(errorMonitor, end)
        .once('close', end);
    });
  },
};

/** undici and gRPC have watchers of their own, which record their calls. */
function recordCall({ socket }: ClientHttp2Session, headers: unknown, watch: Watch): EndCall | undefined {
  const address = addressOfSocket(socket);
  if (!address || isKnownSocket(socket) || readText(headers, 'content-type')?.startsWith('application/grpc'))
    return undefined;
  const [method = 'GET', path = '/'] = [readText(headers, ':method'), readText(headers, ':path')];
  const call = httpCall(address, method, path, () => String(Object.keys(headers ?? {})));
  return watch.recordCall({ ...call, remote: { ...call.remote, kind: 'http2' } });
}
