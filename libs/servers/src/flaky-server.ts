import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export interface SeenRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export interface Reply {
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
  readonly delayMs?: number;
}

/** What to do with a request once it has been read, and so counts as done. A number is a status. */
export type Behaviour = Reply | number | 'healthy' | 'hang' | 'reset' | 'hang-mid-body' | 'reset-mid-body';

const MAX_REMEMBERED_REQUESTS = 10_000;

/** A real HTTP server on loopback that can be made slow, flaky or dead. */
export class FlakyServer {
  /** How many requests have arrived. */
  calls = 0;
  /** The first 10,000 of them. */
  requests: SeenRequest[] = [];
  /** The most requests that have hung at once. */
  mostHanging = 0;
  private hanging = 0;
  private port = 0;
  private script: Behaviour[] = [];
  private standing: Behaviour | ((request: SeenRequest) => Behaviour) = 'healthy';
  private readonly server = createServer((incoming, response) => {
    const { method = '', url = '', headers } = incoming;
    text(incoming).then(
      (body) => this.handle({ method, url, headers, body }, response),
      () => response.destroy(),
    );
  });

  private constructor(private readonly answer: (request: SeenRequest) => Reply) {}

  /** `answer` is what the server says while it is healthy. */
  static async start(
    answer: (request: SeenRequest) => Reply = () => ({ body: { ok: true } }),
  ): Promise<FlakyServer> {
    const server = new FlakyServer(answer);
    await server.listen();
    return server;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  /** Scripts the next requests, one behaviour each. */
  next(...behaviours: Behaviour[]): this {
    this.script.push(...behaviours);
    return this;
  }

  /** Sets what happens when the script is empty. */
  always(behaviour: Behaviour | ((request: SeenRequest) => Behaviour)): this {
    this.standing = behaviour;
    return this;
  }

  /** Makes it healthy, and forgets its script and what it saw. */
  reset(): this {
    this.calls = 0;
    this.requests = [];
    this.script = [];
    return this.always('healthy');
  }

  /** Listens, on the same port as before. */
  async listen(): Promise<void> {
    if (this.server.listening) return;
    await once(this.server.listen({ port: this.port, host: '127.0.0.1', backlog: 4_096 }), 'listening');
    this.port = (this.server.address() as AddressInfo).port;
  }

  /** Drops every connection and refuses new ones. */
  async stop(): Promise<void> {
    if (!this.server.listening) return;
    const closed = once(this.server.close(), 'close');
    this.server.closeAllConnections();
    await closed;
  }

  private handle(request: SeenRequest, response: ServerResponse): void {
    if (++this.calls <= MAX_REMEMBERED_REQUESTS) this.requests.push(request);
    const behaviour =
      this.script.shift() ?? (typeof this.standing === 'function' ? this.standing(request) : this.standing);
    const reset = (): void => void response.socket?.resetAndDestroy();

    if (behaviour === 'hang') {
      this.mostHanging = Math.max(this.mostHanging, ++this.hanging);
      return void response.once('close', () => (this.hanging -= 1));
    }
    if (behaviour === 'reset') return reset();
    if (behaviour === 'hang-mid-body') return void response.write('{"cut":');
    if (behaviour === 'reset-mid-body') return void response.write('{"cut":', () => setTimeout(reset, 20));

    const chosen: Reply =
      behaviour === 'healthy' ? {} : typeof behaviour === 'number' ? { status: behaviour } : behaviour;
    const {
      status = 200,
      headers,
      body = {},
      delayMs,
    }: Reply = chosen.status ? chosen : { ...this.answer(request), ...chosen };
    const send = (): void =>
      void response
        .writeHead(status, { 'content-type': 'application/json', ...headers })
        .end(JSON.stringify(body));
    if (delayMs === undefined) return send();
    const timer = setTimeout(send, delayMs);
    response.once('close', () => clearTimeout(timer));
  }
}
