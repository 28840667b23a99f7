import type { ArgumentsHost } from '@nestjs/common';
import { type Observable, of } from 'rxjs';
import { BusinessException, ConfigurationError } from '../../core/src/index.js';
import type { RequestScope } from '../../core/src/internal.js';
import { toPlainJson, transportPayloadOf } from '../../errors/src/internal.js';
import {
  answersMessage,
  type FailureReporter,
  type Handler,
  messageKeyOf,
  patternOf,
  ReplayedFailure,
} from '../../nest/src/internal.js';
import { isObject } from '../../platform/src/internal.js';
import { keyError } from './key-errors.js';
import type { ChainEnding, KeyedRequest, RequestContent } from './keyed-request.js';
import { NOT_REPLAYABLE, type StoredAnswer } from './storage/stored-answer.js';

export class KeyedMessage implements KeyedRequest {
  readonly args: readonly unknown[];
  readonly isEvent: boolean;
  readonly hasErrorStatus = false;
  readonly isCutOff = false;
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

  hostNames(): readonly string[] {
    return [];
  }

  content(): RequestContent {
    const [pattern, body] = [patternOf(this.host), this.args[0]];
    return { target: [pattern], body, legacy: [pattern, body] };
  }

  async hasSameUpload(): Promise<boolean> {
    return true;
  }

  record(): (ending: ChainEnding) => Promise<StoredAnswer> {
    return async (ending) => {
      if ('error' in ending) {
        const payload = transportPayloadOf(ending.error);
        if (isObject(payload)) return { kind: 'payload', payload };
        const { status, code, message, details } = this.reporter.answerTo(ending.error);
        return { kind: 'error', status, code, message, details: toPlainJson(details) };
      }
      if (this.isEvent) return { kind: 'value' };
      return ending.isWhole && ending.values.length <= 1
        ? { kind: 'value', value: ending.values[0] }
        : NOT_REPLAYABLE;
    };
  }

  async replay(answer: StoredAnswer): Promise<Observable<unknown>> {
    if (answer.kind === 'value') return of(answer.value);
    if (answer.kind === 'payload')
      throw Object.assign(new Error('A replayed RpcException'), { getError: () => answer.payload });
    if (answer.kind !== 'error') throw keyError('IDEMPOTENCY_NOT_REPLAYABLE');
    const { status, code, message, details } = answer;
    if (status < 500) throw new BusinessException(code, message, { status, details });
    throw new ReplayedFailure(code, 'The first delivery with this key failed, and may have done its work', {
      status,
      publicMessage: message,
      retryable: false,
      delivery: 'unknown',
    });
  }
}
