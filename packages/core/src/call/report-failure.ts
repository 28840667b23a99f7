import type { FailureContext } from '../../../errors/src/index.js';
import {
  causeChain,
  describeArguments,
  type FailureRecord,
  worstDelivery,
} from '../../../errors/src/internal.js';
import { firstFound, isObject } from '../../../platform/src/internal.js';
import { currentScope } from '../context/scope.js';
import type { CallEvent } from '../events/event-bus.js';
import type { Call } from './call.js';
import { failureMarks } from './failure-marks.js';
import { signalIncident } from './incident-signals.js';
import { noteCutOff } from './trace-failure.js';

/** A longer chain of calls keeps its outermost and its innermost ones. */
const MAX_CHAIN = 32;

const { latestRecords } = failureMarks;

/** What is known of an error that a guarded call threw, or of one that has it as a `cause`. */
export function failureContext(error: unknown): FailureContext | undefined {
  const record =
    currentScope()?.failures.find(error) ??
    firstFound(causeChain(error), (link) => (isObject(link) ? latestRecords.get(link) : undefined));
  return record?.context;
}

/** Records that the call failed with this error. A second, different error came from what answered in its place. */
export function reportFailure(call: Call, error: unknown): void {
  const first = call.failure;
  const isInherited = call.root.aborted?.isInherited === true;
  if (isInherited) noteCutOff(call, error);
  if (first) {
    const context = {
      ...first.context,
      delivery: worstDelivery(first.context.delivery, call.delivery),
      originalError: first.error,
    };
    const isFinal = first.isFinal || call.origin?.failures.find(error)?.isFinal === true;
    if (!isInherited && !Object.is(first.error, error)) file(call, { error, context, isFinal });
    return;
  }

  // What answers in the method's place runs as the caller's own code.
  call.step?.end();
  call.failure = { error, context: contextOf(call, error), isFinal: call.isFinal };
  // An inherited abort is the caller's own failure, which the caller records.
  if (!isInherited) file(call, call.failure);
  signalIncident(call.operation.runtime, { type: 'call-failed', call, error });
  if (!call.isObserved) return;
  const { attempts, elapsedMs } = call;
  call.emit<CallEvent>({ type: 'failure', error, kind: call.kindOf(error), attempts, elapsedMs });
}

function file(call: Call, record: FailureRecord): void {
  call.origin?.failures.note(record);
  if (isObject(record.error)) latestRecords.set(record.error, record);
}

function contextOf(call: Call, error: unknown): FailureContext {
  const { operation, attempts, delivery, passedOn } = call;
  const elapsedMs = Math.round(call.elapsedMs);
  if (passedOn && causeChain(error).includes(passedOn.error)) {
    const nested = passedOn.nested.context;
    return {
      ...nested,
      attempts: Math.max(attempts, nested.attempts),
      elapsedMs,
      delivery: worstDelivery(delivery, nested.delivery),
      chain: [operation.name, ...nested.chain.slice(1 - MAX_CHAIN)],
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
