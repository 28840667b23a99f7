import type { ArgumentsHost } from '@nestjs/common';
import { type Observable, of } from 'rxjs';
import { BusinessException, ConfigurationError } from '../../../core/src/index.js';
import type { RequestScope } from '../../../core/src/internal.js';
import { toPlainJson, transportPayloadOf } from '../../../errors/src/internal.js';
import {
  answersMessage,
  type FailureReporter,
  type Handler,
  messageKeyOf,
  patternOf,
  ReplayedFailure,
} from '../../../nest/src/internal.js';
import { isObject } from '../../../platform/src/internal.js';
import { NOT_REPLAYABLE, type StoredResponse } from '../storage/stored-response.js';
import { keyError } from './key-errors.js';
import type { ChainOutcome, KeyedRequest, RequestContent } from './keyed-request.js';

/** A message or event to an `@Idempotent` handler of a microservice. */
export class KeyedMessage implements KeyedRequest {
  readonly args: readonly unknown[];
  readonly isEvent: boolean;
  /** The message's context. The payload is only what the sender claims. */
  readonly userHolder: unknown;

  constructor(
    readonly scope: RequestScope,
    private readonly host: ArgumentsHost,
    private readonly handler: Handler,
    private readonly reporter: FailureReporter,
  ) {
    this.args = host.getArgs();
    this.userHolder = this.args[1];
    this.isEvent = !answersMessage(handler.method);
  }

  key(): string {
    const key = messageKeyOf(this.args[1]);
    if (key !== undefined) return key;
    throw new ConfigurationError(
      `@Idempotent on ${this.handler.name}: the message has no idempotency-key header and no id; ` +
        'send one, or name it as in @Idempotent({ key: (order) => order.id }).',
    );
  }

  content(): RequestContent {
    const [pattern, body] = [patternOf(this.host), this.args[0]];
    return { target: [pattern], body, legacy: [pattern, body] };
  }

  record(): (outcome: ChainOutcome) => Promise<StoredResponse> {
    return async (outcome) => {
      if ('error' in outcome) {
        const payload = transportPayloadOf(outcome.error);
        if (isObject(payload)) return { kind: 'payload', payload };
        const { status, code, message, details } = this.reporter.answerTo(outcome.error);
        return { kind: 'error', status, code, message, details: toPlainJson(details) };
      }
      if (this.isEvent) return { kind: 'value' };
      return outcome.isComplete && outcome.values.length <= 1
        ? { kind: 'value', value: outcome.values[0] }
        : NOT_REPLAYABLE;
    };
  }

  async replay(response: StoredResponse): Promise<Observable<unknown>> {
    if (response.kind === 'value') return of(response.value);
    if (response.kind === 'payload')
      throw Object.assign(new Error('A replayed RpcException'), { getError: () => response.payload });
    if (response.kind !== 'error') throw keyError('IDEMPOTENCY_NOT_REPLAYABLE');
    const { status, code, message, details } = response;
    if (status < 500) throw new BusinessException(code, message, { status, details });
    throw new ReplayedFailure(code, 'The first delivery with this key failed, and may have done its work', {
      status,
      publicMessage: message,
      retryable: false,
      delivery: 'unknown',
    });
  }
}
