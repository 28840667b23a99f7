import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { StreamableFile } from '@nestjs/common';
import { NEVER, type Observable } from 'rxjs';
import {
  answersByItself,
  type Handler,
  type HttpExchange,
  rendersOrRedirects,
  sendAnswer,
  serializeAsAdapter,
} from '../../../nest/src/internal.js';
import { isAsyncIterable, isObject, readText, splitAddress } from '../../../platform/src/internal.js';
import { parseKeyHeader } from '../requests/idempotency-key.js';
import { keyError } from '../requests/key-errors.js';
import {
  type ChainOutcome,
  isRetryableStatus,
  type KeyedRequest,
  type RequestContent,
} from '../requests/keyed-request.js';
import {
  type HttpResponse,
  MAX_RESPONSE_BYTES,
  NOT_REPLAYABLE,
  type StoredResponse,
} from '../storage/stored-response.js';
import { RequestBody } from './request-body.js';
import { recordResponse, replayedHeadersIn } from './response-recorder.js';

/** How long to wait for a response after the client has left: for one that Nest sends, and for one sent with `@Res()`. */
const NEST_RESPONSE_WAIT_MS = 1_000;
const MANUAL_RESPONSE_WAIT_MS = 60_000;

/** An HTTP request to an `@Idempotent` route, on Express or Fastify. */
export class KeyedHttpRequest implements KeyedRequest {
  readonly isEvent = false;
  readonly args: readonly unknown[];
  readonly userHolder: unknown;
  private readonly body: RequestBody;

  constructor(
    readonly scope: HttpExchange,
    private readonly handler: Handler,
  ) {
    this.args = [scope.frameworkRequest];
    this.userHolder = scope.frameworkRequest;
    this.body = new RequestBody(scope);
  }

  get hasErrorStatus(): boolean {
    return this.scope.outgoing.statusCode >= 400;
  }

  get isCutOff(): boolean {
    const { complete, destroyed, socket } = this.scope.incoming;
    return !complete && (destroyed || socket.destroyed);
  }

  key(): string | undefined {
    const { headers, rawHeaders } = this.scope.incoming;
    const given = headers['idempotency-key'];
    if (given === undefined) return undefined;
    const names = rawHeaders.filter((name, index) => index % 2 === 0 && /^idempotency-key$/i.test(name));
    return parseKeyHeader(String(given), names.length);
  }

  /**
   * The host names that a request was sent to. The framework's own name obeys its trust-proxy setting. A forwarded name
   * that it does not trust is added, since an app may choose its tenant by that header all the same.
   */
  hostNames(): string[] {
    const { frameworkRequest, incoming } = this.scope;
    const forwarded = readText(incoming.headers, 'x-forwarded-host')?.split(',', 1)[0];
    const names = [readText(frameworkRequest, 'hostname'), forwarded].map(
      (host = '') => splitAddress(host.trim()).host,
    );
    return [...new Set(names.filter(isHostName))];
  }

  content(): RequestContent {
    const { incoming, path } = this.scope;
    const query = new URLSearchParams((incoming.originalUrl ?? incoming.url ?? '').slice(path.length));
    query.sort();
    const target = [incoming.method, path, query];
    return { target, body: this.body.comparable, legacy: [...target, this.body.parsed] };
  }

  async hasSameUpload(response: StoredResponse): Promise<boolean> {
    return response.kind !== 'http' || this.body.matches(response);
  }

  record(comparesUpload: boolean): (outcome: ChainOutcome) => Promise<StoredResponse> {
    const { outgoing, reply } = this.scope;
    const sent = recordResponse(this.scope);
    const defaults = {
      status: outgoing.statusCode,
      headers: replayedHeadersIn((reply ?? outgoing).getHeaders()),
    };
    const waitMs = this.answersByItself ? MANUAL_RESPONSE_WAIT_MS : NEST_RESPONSE_WAIT_MS;
    const closed = this.scope.hungUp ? Promise.resolve() : once(outgoing, 'close').catch(() => undefined);

    return async (outcome) => {
      const unsent = async (): Promise<HttpResponse | undefined> => {
        await closed;
        if (outgoing.writableEnded) return undefined;
        await sleep(waitMs, undefined, { ref: false });
        return this.unsentResponse(outcome, defaults);
      };
      const isLate = 'values' in outcome && outcome.isLate;
      const response = isLate ? this.unsentResponse(outcome, defaults) : await Promise.race([sent, unsent()]);
      return response ? { ...response, ...(comparesUpload && this.body.uploads()) } : NOT_REPLAYABLE;
    };
  }

  async replay(response: StoredResponse): Promise<Observable<unknown>> {
    if (response.kind !== 'http') throw keyError('IDEMPOTENCY_NOT_REPLAYABLE');
    const { status, headers, body } = response;
    sendAnswer(this.scope, {
      status,
      headers: {
        ...headers,
        'idempotent-replayed': 'true',
        ...(isRetryableStatus(status) && { 'x-should-retry': 'false' }),
      },
      body: Buffer.from(body, 'base64'),
    });
    // Anything else would have Nest answer a second time.
    return NEVER;
  }

  private get answersByItself(): boolean {
    return answersByItself({ host: this.handler.type.prototype, key: this.handler.key });
  }

  /** What Nest would have sent for the value, which has been through the app's interceptors. */
  private unsentResponse(
    outcome: ChainOutcome,
    defaults: Pick<HttpResponse, 'status' | 'headers'>,
  ): HttpResponse | undefined {
    if (!('values' in outcome) || !outcome.isComplete) return undefined;
    if (this.answersByItself || rendersOrRedirects(this.handler.method)) return undefined;
    const value = outcome.values.at(-1);
    if (value instanceof StreamableFile || isAsyncIterable(value) || ArrayBuffer.isView(value))
      return undefined;
    const text = isObject(value)
      ? serializeAsAdapter(this.scope, defaults.status, value)
      : String((value ?? '') as string);
    if (text === undefined || Buffer.byteLength(text) > MAX_RESPONSE_BYTES) return undefined;
    const type = isObject(value) ? 'application/json; charset=utf-8' : 'text/plain; charset=utf-8';
    const headers = { ...(text !== '' && { 'content-type': type }), ...defaults.headers };
    return { kind: 'http', status: defaults.status, headers, body: Buffer.from(text).toString('base64') };
  }
}

/** An address or `localhost` says which process was reached, and not which site. */
function isHostName(name: string): boolean {
  return name !== '' && name !== 'localhost' && !name.includes(':') && !isIPv4(name);
}
