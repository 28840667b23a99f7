import type { HttpExchange } from '../request/http-exchange.js';

export interface PreparedAnswer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Buffer;
}

/** Headers that describe the body which the handler meant to send. */
const BODY_HEADERS =
  /^(content-(type|length|encoding|disposition|language|location|digest|md5)|transfer-encoding|etag|last-modified|expires|location|(.+-)?cache-control|surrogate-control)$/;

function isStale(name: string, value: unknown): boolean {
  return BODY_HEADERS.test(name) && !String(value).includes('no-store');
}

/** Sends this in place of the handler's response, or closes the connection if that response has begun. */
export function sendAnswer(
  { outgoing, reply }: HttpExchange,
  { status, headers, body }: PreparedAnswer,
): void {
  if (outgoing.writableEnded) return;
  if (outgoing.headersSent) {
    // Ending it would make a cut-off 200 look whole.
    outgoing.destroy();
    return;
  }

  const target = reply ?? outgoing;
  for (const [name, value] of Object.entries(target.getHeaders())) {
    if (!isStale(name, value)) continue;
    target.removeHeader(name);
    outgoing.removeHeader(name);
  }

  // Through the reply where there is one, so that Fastify's hooks and the headers that they set apply.
  if (reply && !reply.sent)
    reply
      .code(status)
      .headers(headers)
      .send(body.length > 0 ? body : undefined);
  else outgoing.writeHead(status, { ...headers, 'content-length': Buffer.byteLength(body) }).end(body);
}
