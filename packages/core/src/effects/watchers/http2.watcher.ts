import type { ClientHttp2Stream } from 'node:http2';
import { readText } from '../../errors/verdict/thrown-value.js';
import { HttpRequest } from '../ledger/http-request.js';
import { listen, type Watcher } from './watcher.js';

interface Message {
  readonly stream: ClientHttp2Stream;
  readonly headers: Readonly<Record<string, unknown>>;
}

/** Node 20 has none of these channels, so that there an HTTP/2 request is an unseen wait. */
export const http2Watcher: Watcher = {
  name: 'http2',
  start: (context) => [
    listen<Message>('http2.client.stream.created', ({ stream, headers }) => {
      const ledger = context.ledger();
      // Every gRPC call is a POST that is answered 200, so only its error can tell what became of it.
      if (!ledger || readText(headers, 'content-type')?.startsWith('application/grpc')) return;
      const entry = new HttpRequest(ledger, readText(headers, ':method') ?? 'GET');
      stream
        .once('response', (answer) => entry.answered(answer[':status'] ?? 0, answer['content-encoding']))
        .once('end', () => entry.failed(!stream.pending))
        .once('close', () => entry.failed(!stream.pending));
    }),
  ],
};
