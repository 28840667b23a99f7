import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ArgumentsHost } from '@nestjs/common';
import { isSaneRequestId, REQUEST_ID_HEADER, RequestScope, type Sent } from '../../../core/src/internal.js';
import { Flag, read, sharedKey, wrap } from '../../../platform/src/internal.js';
import { dropReplacedCookies } from './replaced-cookies.js';

/** The parts of Fastify's request that are used here. */
export interface FastifyRequest {
  readonly raw: IncomingMessage;
  readonly routeOptions?: { readonly url?: string };
}

/** The parts of Fastify's reply that are used here. */
export interface FastifyReply {
  readonly raw: ServerResponse;
  readonly request: FastifyRequest;
  readonly sent: boolean;
  code(status: number): FastifyReply;
  getHeaders(): Record<string, unknown>;
  headers(headers: Record<string, string>): FastifyReply;
  removeHeader(name: string): unknown;
  send(body: unknown): unknown;
}

const EXCHANGE = Symbol.for(sharedKey('exchange'));

type Incoming = IncomingMessage & {
  [EXCHANGE]?: HttpExchange | undefined;
  readonly id?: unknown;
  readonly originalUrl?: string;
  readonly route?: { readonly path?: unknown };
};

/** Fastify's own counter, which starts again in every process. */
const FASTIFY_DEFAULT_ID = /^req-[\da-z]+$/;

/** One HTTP request and its response, on either adapter. */
export class HttpExchange extends RequestScope {
  /** The app that received it, of those in this process. */
  app: object | undefined;
  /** The middleware and the guards have let it through. */
  hasReachedHandler = false;
  /** One of our own limits has refused it. */
  wasRateLimited = false;
  private hangUp: Flag | undefined;
  private leavingListeners: Set<() => void> | undefined;
  /** The error statuses that dependencies gave it before then. */
  private answers: Set<number> | undefined;

  constructor(
    readonly incoming: Incoming,
    readonly outgoing: ServerResponse,
    /** Kept because Nest middleware is given only the raw response, which lacks the reply's headers. */
    readonly reply: FastifyReply | undefined,
  ) {
    const { headers } = incoming;
    super(offeredIdOf(headers[REQUEST_ID_HEADER], incoming.id));
    // A logger or proxy further on that reads the header then agrees with the envelope.
    headers[REQUEST_ID_HEADER] = this.id;
    if (!outgoing.headersSent) outgoing.setHeader(REQUEST_ID_HEADER, this.id);
  }

  /** Express's or Fastify's own. */
  get frameworkRequest(): unknown {
    return this.reply?.request ?? this.incoming;
  }

  override get sent(): Sent {
    const data = ['params', 'query', 'body', 'file', 'files'].map((part) =>
      read(this.frameworkRequest, part),
    );
    return { data, headers: [this.incoming.headers, read(this.frameworkRequest, 'session')] };
  }

  get socket(): object | undefined {
    return this.incoming.socket;
  }

  noteAnswer(status: number): void {
    if (!this.hasReachedHandler) (this.answers ??= new Set()).add(status);
  }

  wasAnswered(status: number): boolean {
    return this.answers?.has(status) === true;
  }

  afterRetries(): void {
    dropReplacedCookies((this.reply ?? this.outgoing).getHeaders()['set-cookie']);
  }

  /** The client disconnected before the response was complete. */
  get hungUp(): boolean {
    const { outgoing, incoming } = this;
    return !outgoing.writableEnded && (outgoing.destroyed || incoming.socket?.destroyed === true);
  }

  get isAnswered(): boolean {
    return this.outgoing.headersSent;
  }

  get isAwaited(): boolean {
    return !this.outgoing.writableEnded && !this.hungUp;
  }

  /** Watched only once a retry asks. A write goes on without its client, who may want it done. */
  get abandoned(): Flag | undefined {
    if (this.hangUp || (this.incoming.method !== 'GET' && this.incoming.method !== 'HEAD'))
      return this.hangUp;
    const flag = (this.hangUp = new Flag());
    if (this.hungUp) flag.raise();
    else this.outgoing.once('close', () => this.outgoing.writableEnded || flag.raise());
    return flag;
  }

  /** Before the headers are sent, only a write shows that the stream is for this response. */
  onReaderLeft(listener: () => void): () => void {
    const { outgoing } = this;
    let stopWatchingWrites: (() => void) | undefined;
    const onClose = (): void => {
      if (outgoing.writableEnded) return;
      if (outgoing.headersSent) return listener();
      stopWatchingWrites = wrap(
        outgoing,
        'write',
        (self, args, write) => (listener(), write.apply(self, args)),
      );
    };
    if (this.hungUp) onClose();
    else (this.leavingListeners ??= listenersOfClose(outgoing)).add(onClose);
    return () => {
      this.leavingListeners?.delete(onClose);
      stopWatchingWrites?.();
    };
  }

  /** The method and the route's pattern, which holds no token or id. With no route, the path without its query. */
  get label(): string {
    const pattern = this.reply ? this.reply.request.routeOptions?.url : this.incoming.route?.path;
    const isSpecific = typeof pattern === 'string' && !pattern.includes('*');
    return `${this.incoming.method} ${isSpecific ? pattern : this.path}`;
  }

  get path(): string {
    const { originalUrl, url = '' } = this.incoming;
    return (originalUrl ?? url).split(/[?#]/, 1)[0]!;
  }
}

/** One listener for all, since Node warns at eleven. */
function listenersOfClose(outgoing: ServerResponse): Set<() => void> {
  const listeners = new Set<() => void>();
  outgoing.once('close', () => listeners.forEach((listener) => listener()));
  return listeners;
}

function offeredIdOf(header: unknown, id: unknown): unknown {
  if (isSaneRequestId(header)) return header;
  // A logger that ran before us has named the request already.
  return typeof id === 'string' && !FASTIFY_DEFAULT_ID.test(id) ? id : undefined;
}

/**
 * Makes room for the exchange before Express changes the request's prototype. On Node 20, a property that is added
 * after that gives each request a hidden class of its own, which slows all later code that reads the request.
 */
export function reserveExchange(incoming: Incoming): void {
  incoming[EXCHANGE] ??= undefined;
}

/** The exchange of a request, which is opened on first use. */
export function exchangeOf(
  request: IncomingMessage | FastifyRequest,
  response: ServerResponse | FastifyReply,
): HttpExchange {
  const reply = 'raw' in response ? response : undefined;
  return reply
    ? openExchange(reply.request.raw, reply.raw, reply)
    : openExchange(request as IncomingMessage, response as ServerResponse);
}

export function openExchange(
  incoming: Incoming,
  outgoing: ServerResponse,
  reply?: FastifyReply,
): HttpExchange {
  return (incoming[EXCHANGE] ??= new HttpExchange(incoming, outgoing, reply));
}

export const exchangeIn = (host: ArgumentsHost): HttpExchange =>
  exchangeOf(host.getArgByIndex(0), host.getArgByIndex(1));

/** The exchange of an Express or Fastify request, if one was opened. */
export function knownExchangeOf(request: unknown): HttpExchange | undefined {
  return (read(request, EXCHANGE) ?? read(request, 'raw', EXCHANGE)) as HttpExchange | undefined;
}
