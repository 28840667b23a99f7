import { classifyResponse } from '../verdict/http-answer.js';
import { brand } from './brand.js';
import { SystemException, type SystemExceptionOptions } from './system.exception.js';

/** The parts of a `fetch` response that describe an error. */
export interface UpstreamResponse {
  readonly status: number;
  readonly url?: string;
  readonly headers: { get(name: string): string | null };
  readonly body?: unknown;
}

/** What an `UpstreamException` accepts. */
export interface UpstreamExceptionOptions extends SystemExceptionOptions {
  /** The status that the other service gave. */
  readonly upstreamStatus?: number;
  /** The request's HTTP method. With GET, HEAD or OPTIONS the call may be repeated. */
  readonly method?: string;
  /** The response's headers, for `Retry-After` and `x-should-retry`. */
  readonly headers?: UpstreamResponse['headers'];
  /** The response's body. It is neither logged nor shown to the client. */
  readonly body?: unknown;
}

/** Another service answered with an error. `status` is ours (502 by default); `upstreamStatus` is theirs. */
export class UpstreamException extends SystemException {
  protected static override readonly defaultStatus: number = 502;

  readonly upstreamStatus: number | undefined;
  readonly method: string | undefined;
  declare readonly headers: UpstreamResponse['headers'] | undefined;
  declare readonly body: unknown;

  constructor(code: string, message: string, options: UpstreamExceptionOptions = {}) {
    super(code, message, options);
    this.upstreamStatus = options.upstreamStatus;
    this.method = options.method?.toUpperCase();
    // Not enumerable, so that a logger which dumps the error prints no cookie or payload.
    Object.defineProperties(this, { headers: { value: options.headers }, body: { value: options.body } });
  }

  /** Describes an error response from `fetch`, and frees its connection unless the body is being read. */
  static fromResponse(
    response: UpstreamResponse,
    { method, body }: Pick<UpstreamExceptionOptions, 'method' | 'body'> = {},
  ): UpstreamException {
    const { status: upstreamStatus, headers, url } = response;
    const { category, retryAfterMs: retryAfter } = classifyResponse(upstreamStatus, headers, { body });
    const [code, status] =
      category === 'unavailable' ? ['SERVICE_UNAVAILABLE', 503] : ['UPSTREAM_ERROR', 502];
    const target = url && URL.canParse(url) ? new URL(url).origin : 'The service';
    void releaseBody(response.body).catch(() => undefined);
    const options = { status, upstreamStatus, method, headers, body, retryAfter };
    return new this(code, `${target} answered ${upstreamStatus}`, options);
  }
}

brand({ UpstreamException });

async function releaseBody(body: unknown): Promise<void> {
  // Yielding first lets the caller's next line start reading.
  await Promise.resolve();
  if (body instanceof ReadableStream && !body.locked) await body.cancel();
}
