import type { OutgoingHttpHeaders } from 'node:http';
import { brotliDecompressSync, unzipSync } from 'node:zlib';
import type { HttpExchange } from '../../../nest/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import { type HttpAnswer, MAX_ANSWER_BYTES } from '../storage/stored-answer.js';

/** They describe the answer. Any other, such as a cookie, belongs to the one exchange. */
const DESCRIBING =
  /^(content-(type|language|disposition|location)|location|link|etag|last-modified|cache-control|retry-after|x-should-retry)$/;

export function describingHeadersIn(
  headers: OutgoingHttpHeaders | Record<string, unknown>,
): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => DESCRIBING.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, [value].flat().join(', ')]));
}

/** Notes what is sent, below every serializer and filter, and also after the client has left. */
export class ResponseRecorder {
  /** Gives nothing for a stream, or for an answer that is too large. */
  readonly ended: Promise<HttpAnswer | undefined>;
  private chunks: Buffer[] | undefined = [];
  private bytes = 0;

  constructor(private readonly exchange: HttpExchange) {
    const { outgoing } = exchange;
    wrap(outgoing, 'write', (self, args, write) => {
      // Fastify's compression writes even a small answer in parts.
      if (outgoing.hasHeader('content-encoding') && exchange.reply) this.add(args);
      else this.chunks = undefined;
      return write.apply(self, args);
    });
    this.ended = new Promise((resolve) => {
      wrap(outgoing, 'end', (self, args, end) => {
        this.add(args);
        resolve(this.answer());
        return end.apply(self, args);
      });
    });
  }

  private add([chunk, encoding]: readonly unknown[]): void {
    if (typeof chunk !== 'string' && !ArrayBuffer.isView(chunk)) return;
    const textEncoding = typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined;
    this.bytes += Buffer.byteLength(chunk as string, textEncoding);
    if (this.bytes > MAX_ANSWER_BYTES) this.chunks = undefined;
    this.chunks?.push(Buffer.from(chunk as string, textEncoding));
  }

  private answer(): HttpAnswer | undefined {
    const { outgoing } = this.exchange;
    const body = this.chunks && decoded(Buffer.concat(this.chunks), outgoing.getHeader('content-encoding'));
    const headers = describingHeadersIn(outgoing.getHeaders());
    return body && { kind: 'http', status: outgoing.statusCode, headers, body: body.toString('base64') };
  }
}

/** The next client may accept another encoding. */
function decoded(body: Buffer, encoding: unknown): Buffer | undefined {
  if (encoding === undefined || encoding === 'identity') return body;
  try {
    return (encoding === 'br' ? brotliDecompressSync : unzipSync)(body, {
      maxOutputLength: MAX_ANSWER_BYTES,
    });
  } catch {
    return undefined;
  }
}
