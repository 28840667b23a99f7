import { type Attributes, SpanStatusCode, trace, type Tracer } from '@opentelemetry/api';
import { describeError, type ResilienceEvent } from '../../../module/src/index.js';

/** Events are emitted in the caller's context, so the active span is the caller's. */
export function traceEvent(tracer: Tracer, event: ResilienceEvent): void {
  const active = trace.getActiveSpan();
  if (!active?.isRecording()) return;
  const attributes: Attributes = {
    'breakwater.operation': event.operation,
    'breakwater.policy': event.policy,
  };

  if (event.type !== 'attempt') {
    const details = detailsOf(event);
    if (details) active.addEvent(`breakwater.${event.type}`, { ...attributes, ...details });
    return;
  }

  // An attempt's event is emitted when it ends, so its span is created afterwards.
  const endTime = Date.now();
  const span = tracer.startSpan(event.operation, {
    startTime: endTime - event.elapsedMs,
    attributes: { ...attributes, 'breakwater.attempt': event.attempt },
  });
  if (event.failure) {
    // Not `recordException`, which would export the raw message.
    const { name, message } = describeError(event.failure.error);
    span.setAttributes({ 'error.type': name, 'breakwater.kind': event.failure.kind });
    if (event.failure.kind !== 'business') span.setStatus({ code: SpanStatusCode.ERROR, message });
  }
  span.end(endTime);
}

function detailsOf(event: ResilienceEvent): Attributes | undefined {
  switch (event.type) {
    case 'retry':
      return { 'breakwater.delay_ms': event.delayMs };
    case 'retry-withheld':
    case 'rejected':
      return { 'breakwater.reason': event.reason };
    case 'fallback':
      return { 'error.type': describeError(event.error).name };
    case 'circuit':
      return { 'breakwater.state': event.to };
    case 'protection':
      return {
        'breakwater.action': event.action,
        'breakwater.address': event.address,
        'breakwater.code': event.code,
      };
    case 'step':
      return { 'breakwater.step': event.step, 'breakwater.status': event.status };
    case 'error-answer':
      return { 'breakwater.code': event.code, 'breakwater.request_id': event.requestId };
    default:
      return undefined;
  }
}
