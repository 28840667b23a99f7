import type { Call } from '../call/call.js';
import { isObject } from '../classify/thrown-value.js';
import { worstDelivery } from '../classify/verdict.js';
import { describeArguments } from './argument-shapes.js';
import { type FailureContext, latestFailures } from './failure-context.js';
import type { FailureRecord } from './failure-ledger.js';

/** Records that the call failed with this error. A second, different error is its fallback's. */
export function reportFailure(call: Call, error: unknown): void {
  const first = call.failure;
  if (first) {
    const context = {
      ...first.context,
      delivery: worstDelivery(first.context.delivery, call.delivery),
      originalError: first.error,
    };
    const retriesSpent = first.retriesSpent || call.origin?.failures.find(error)?.retriesSpent === true;
    if (!Object.is(first.error, error)) file(call, { error, context, retriesSpent });
    return;
  }

  call.failure = { error, context: contextOf(call), retriesSpent: call.retriesSpent };
  // An inherited abort is the caller's own failure, which the caller records.
  if (!(call.parent && call.aborted?.by === 'caller')) file(call, call.failure);
  if (!call.isObserved) return;
  const kind = call.kindOf(error);
  call.emit({ type: 'failure', error, kind, attempts: call.attempts, elapsedMs: call.elapsedMs });
}

function file(call: Call, record: FailureRecord): void {
  call.origin?.failures.note(record);
  if (isObject(record.error)) latestFailures.note(record);
}

function contextOf(call: Call): FailureContext {
  const { operation, attempts, delivery } = call;
  const elapsedMs = Math.round(call.elapsedMs);
  const nested = call.nestedFailure?.context;
  if (nested) {
    return {
      ...nested,
      attempts: Math.max(attempts, nested.attempts),
      elapsedMs,
      delivery: worstDelivery(delivery, nested.delivery),
      chain: [operation.name, ...nested.chain],
    };
  }
  return {
    operation: operation.name,
    policy: operation.policy,
    attempts,
    elapsedMs,
    delivery,
    chain: [operation.name],
    args: describeArguments(call.work.args, operation.describeArgs),
    requestId: call.request?.id,
  };
}
