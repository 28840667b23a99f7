import type { OutgoingHttpHeaders } from 'node:http';
import { brotliDecompressSync, unzipSync } from 'node:zlib';
import type { HttpExchange } from '../../../nest/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import { type HttpResponse, MAX_RESPONSE_BYTES } from '../storage/stored-response.js';

/** The headers that describe the response, and are replayed. Others, such as a cookie, belong to the first exchange only. */
const REPLAYED_HEADERS =
  /^(content-(type|language|disposition|location)|location|link|etag|last-modified|cache-control|retry-after|x-should-retry)$/;

export function replayedHeadersIn(
  headers: OutgoingHttpHeaders | Record<string, unknown>,
): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => REPLAYED_HEADERS.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, [value].flat().join(', ')]));
}

/** Records what is sent, below every serializer and filter, and also after the client has left. */
export class ResponseRecorder {
  /** Resolves to `undefined` for a stream, or for a response that is too large. */
  readonly ended: Promise<HttpResponse | undefined>;
  private chunks: Buffer[] | undefined = [];
  private bytes = 0;

  constructor(private readonly exchange: HttpExchange) {
    const { outgoing } = exchange;
    wrap(outgoing, 'write', (self, args, write) => {
      // Fastify's compression writes even a small response in parts.
      if (outgoing.hasHeader('content-encoding') && exchange.reply) this.add(args);
      else this.chunks = undefined;
      return write.apply(self, args);
    });
    this.ended = new Promise((resolve) => {
      wrap(outgoing, 'end', (self, args, end) => {
        this.add(args);
        resolve(this.response());
        return end.apply(self, args);
      });
    });
  }

  private add([chunk, encoding]: readonly unknown[]): void {
    if (typeof chunk !== 'string' && !ArrayBuffer.isView(chunk)) return;
    const textEncoding = typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined;
    this.bytes += Buffer.byteLength(chunk as string, textEncoding);
    if (this.bytes > MAX_RESPONSE_BYTES) this.chunks = undefined;
    this.chunks?.push(Buffer.from(chunk as string, textEncoding));
  }

  private response(): HttpResponse | undefined {
    const { outgoing } = this.exchange;
    const body = this.chunks && decoded(Buffer.concat(this.chunks), outgoing.getHeader('content-encoding'));
    const headers = replayedHeadersIn(outgoing.getHeaders());
    return body && { kind: 'http', status: outgoing.statusCode, headers, body: body.toString('base64') };
  }
}

/** The next client may accept another encoding. */
function decoded(body: Buffer, encoding: unknown): Buffer | undefined {
  if (encoding === undefined || encoding === 'identity') return body;
  try {
    return (encoding === 'br' ? brotliDecompressSync : unzipSync)(body, {
      maxOutputLength: MAX_RESPONSE_BYTES,
    });
  } catch {
    return undefined;
  }
}
