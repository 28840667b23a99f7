import { brotliDecompressSync, unzipSync } from 'node:zlib';
import type { HttpExchange } from '../../../nest/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import { type HttpResponse, MAX_RESPONSE_BYTES } from '../storage/stored-response.js';

/** The headers that describe the response, and are replayed. Others, such as a cookie, belong to the first exchange only. */
const REPLAYED_HEADERS =
  /^(content-(type|language|disposition|location)|location|link|etag|last-modified|cache-control|retry-after|x-should-retry)$/;

export function replayedHeadersIn(headers: Record<string, unknown>): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => REPLAYED_HEADERS.test(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, [value].flat().join(', ')]));
}

/**
 * Records what is sent, below every serializer and filter, and also after the client has left.
 * Resolves to `undefined` for a stream, or for a response that is too large.
 */
export function recordResponse({ outgoing, reply }: HttpExchange): Promise<HttpResponse | undefined> {
  let chunks: Buffer[] | undefined = [];
  let bytes = 0;
  const add = ([chunk, encoding]: readonly unknown[]): void => {
    if (typeof chunk !== 'string' && !ArrayBuffer.isView(chunk)) return;
    const textEncoding = typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined;
    bytes += Buffer.byteLength(chunk as string, textEncoding);
    if (bytes > MAX_RESPONSE_BYTES) chunks = undefined;
    chunks?.push(Buffer.from(chunk as string, textEncoding));
  };

  wrap(outgoing, 'write', (self, args, write) => {
    // Fastify's compression writes even a small response in parts.
    if (outgoing.hasHeader('content-encoding') && reply) add(args);
    else chunks = undefined;
    return write.apply(self, args);
  });
  return new Promise((resolve) => {
    wrap(outgoing, 'end', (self, args, end) => {
      add(args);
      const body = chunks && decoded(Buffer.concat(chunks), outgoing.getHeader('content-encoding'));
      const headers = replayedHeadersIn(outgoing.getHeaders());
      resolve(body && { kind: 'http', status: outgoing.statusCode, headers, body: body.toString('base64') });
      return end.apply(self, args);
    });
  });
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
