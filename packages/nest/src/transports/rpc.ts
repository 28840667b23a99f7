import type { ArgumentsHost } from '@nestjs/common';
import { EMPTY, type Observable, throwError } from 'rxjs';
import { REQUEST_ID_HEADER } from '../../../core/src/internal.js';
import { transportPayloadOf } from '../../../errors/src/internal.js';
import { callMethod, isObject, read } from '../../../platform/src/internal.js';
import { type Answer, messageEnvelopeOf, retryHeadersOf } from '../envelope/envelope.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { grpcHeadersOf } from '../envelope/grpc-response.js';
import { scopeOfFailure } from '../request/entry-scope.js';
import { patternOf } from '../request/message-headers.js';
import { MessageScope } from '../request/message-scope.js';

interface GrpcMetadata {
  set(name: string, value: string): void;
}

/** gRPC's status for each HTTP one. */
const GRPC_STATUS: Readonly<Record<number, number>> = {
  400: 3,
  401: 16,
  403: 7,
  404: 5,
  409: 6,
  429: 8,
  501: 12,
  503: 14,
  504: 4,
};
const GRPC_FAILED_PRECONDITION = 9;
const GRPC_INTERNAL = 13;

export function respondOverRpc(
  error: unknown,
  host: ArgumentsHost,
  reporter: FailureReporter,
): Observable<never> {
  const scope = scopeOfFailure(host);
  if (scope instanceof MessageScope && scope.takeFailure(error)) return EMPTY;
  // An RpcException with an object is the app's own contract. One that is its own payload is Kafka's "deliver again".
  const payload = callMethod(error, 'getError') === error ? error : transportPayloadOf(error);
  if (isObject(payload)) return throwError(() => payload);

  const context: unknown = host.getArgByIndex(1);
  const label = `Message ${patternOf(host) ?? 'handler'}`;
  const answer = reporter.report(error, { scope, label });
  const isGrpc = typeof read(context, 'getMap') === 'function';
  return throwError(() => (isGrpc ? grpcErrorOf(answer, context as object) : messageEnvelopeOf(answer)));
}

function grpcErrorOf(answer: Answer, requestMetadata: object): object {
  const { status, message, requestId } = answer;
  const metadata = new (requestMetadata.constructor as new () => GrpcMetadata)();
  const headers = { [REQUEST_ID_HEADER]: requestId, ...grpcHeadersOf(answer), ...retryHeadersOf(answer) };
  for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
  return {
    code: GRPC_STATUS[status] ?? (status < 500 ? GRPC_FAILED_PRECONDITION : GRPC_INTERNAL),
    message,
    details: message,
    metadata,
  };
}
