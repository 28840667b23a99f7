import type { ArgumentsHost } from '@nestjs/common';
import { transportPayloadOf } from '../../../errors/src/internal.js';
import { callMethod, isObject, read } from '../../../platform/src/internal.js';
import { type Answer, messageEnvelopeOf } from '../envelope/envelope.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { scopeOfFailure } from '../request/entry-scope.js';

/** Sends the `exception` event, as Nest does. A WsException with an object is the app's own contract. */
export function respondOverWebSocket(error: unknown, host: ArgumentsHost, reporter: FailureReporter): void {
  const client = host.switchToWs().getClient<unknown>();
  const pattern = host.switchToWs().getPattern();
  const payload = transportPayloadOf(error);
  const report = (): Answer =>
    reporter.report(error, { scope: scopeOfFailure(host), label: `Event ${pattern}` });
  const data = isObject(payload) ? payload : { ...messageEnvelopeOf(report()), cause: { pattern } };

  if (typeof read(client, 'readyState') === 'number')
    callMethod(client, 'send', JSON.stringify({ event: 'exception', data }));
  else callMethod(client, 'emit', 'exception', data);
}
