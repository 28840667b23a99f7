import { once } from 'node:events';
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
} from '../../nest/src/internal.js';
import { isAsyncIterable, isObject } from '../../platform/src/internal.js';
import { hostNamesOf } from './http/host-names.js';
import { RequestBody } from './http/request-body.js';
import { describingHeadersIn, ResponseRecorder } from './http/response-recorder.js';
import { keyIn } from './idempotency-key.js';
import { keyError } from './key-errors.js';
import type { ChainEnding, KeyedRequest, RequestContent } from './keyed-request.js';
import {
  type HttpAnswer,
  MAX_ANSWER_BYTES,
  NOT_REPLAYABLE,
  type StoredAnswer,
} from './storage/stored-answer.js';

/** After its client has left, how long an answer is waited for: Nest's, and that of a handler with `@Res()`. */
const NESTS_ANSWER_MS = 1_000;
const OWN_ANSWER_MS = 60_000;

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
    const count = rawHeaders.filter(
      (name, index) => index % 2 === 0 && /^idempotency-key$/i.test(name),
    ).length;
    return keyIn(given === undefined ? [] : count > 1 ? ['', ''] : [given].flat());
  }

  hostNames(): readonly string[] {
    return hostNamesOf(this.scope);
  }

  content(): RequestContent {
    const { incoming, path } = this.scope;
    const query = new URLSearchParams((incoming.originalUrl ?? incoming.url ?? '').slice(path.length));
    query.sort();
    const target = [incoming.method, path, query];
    return { target, body: this.body.comparable, legacy: [...target, this.body.parsed] };
  }

  async hasSameUpload(answer: StoredAnswer): Promise<boolean> {
    return answer.kind !== 'http' || this.body.matches(answer);
  }

  record(comparesUpload: boolean): (ending: ChainEnding) => Promise<StoredAnswer> {
    const { outgoing, reply } = this.scope;
    const recorder = new ResponseRecorder(this.scope);
    const usual = {
      status: outgoing.statusCode,
      headers: describingHeadersIn((reply ?? outgoing).getHeaders()),
    };
    const waitMs = this.answersByItself ? OWN_ANSWER_MS : NESTS_ANSWER_MS;
    const closed = this.scope.hungUp ? Promise.resolve() : once(outgoing, 'close').catch(() => undefined);

    return async (ending) => {
      const unsent = async (): Promise<HttpAnswer | undefined> => {
        await closed;
        if (outgoing.writableEnded) return undefined;
        await sleep(waitMs, undefined, { ref: false });
        return this.unsentAnswer(ending, usual);
      };
      const isLate = 'values' in ending && ending.isLate;
      const answer = isLate
        ? this.unsentAnswer(ending, usual)
        : await Promise.race([recorder.ended, unsent()]);
      return answer ? { ...answer, ...(comparesUpload && this.body.uploads()) } : NOT_REPLAYABLE;
    };
  }

  async replay(answer: StoredAnswer): Promise<Observable<unknown>> {
    if (answer.kind !== 'http') throw keyError('IDEMPOTENCY_NOT_REPLAYABLE');
    const { status, headers, body } = answer;
    sendAnswer(this.scope, {
      status,
      headers: {
        ...headers,
        'idempotent-replayed': 'true',
        ...(isFailure(status) && { 'x-should-retry': 'false' }),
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
  private unsentAnswer(
    ending: ChainEnding,
    usual: Pick<HttpAnswer, 'status' | 'headers'>,
  ): HttpAnswer | undefined {
    if (
      !('values' in ending) ||
      !ending.isWhole ||
      this.answersByItself ||
      rendersOrRedirects(this.handler.method)
    )
      return undefined;
    const value = ending.values.at(-1);
    if (value instanceof StreamableFile || isAsyncIterable(value) || ArrayBuffer.isView(value))
      return undefined;
    const text = isObject(value)
      ? serializeAsAdapter(this.scope, usual.status, value)
      : String((value ?? '') as string);
    if (text === undefined || Buffer.byteLength(text) > MAX_ANSWER_BYTES) return undefined;
    const type = isObject(value) ? 'application/json; charset=utf-8' : 'text/plain; charset=utf-8';
    const headers = { ...(text !== '' && { 'content-type': type }), ...usual.headers };
    return { kind: 'http', status: usual.status, headers, body: Buffer.from(text).toString('base64') };
  }
}

/** One that a client would otherwise repeat. */
export const isFailure = (status: number): boolean => status >= 500 || status === 408 || status === 429;
