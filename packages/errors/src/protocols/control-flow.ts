import { callMethod, isObject, namesOf, readText } from '../../../platform/src/internal.js';
import type { FullVerdict } from '../verdict/verdict.js';
import { CANCELLED } from '../verdict/verdicts.js';

const CONTROL_FLOW: FullVerdict = { ...CANCELLED, category: 'control-flow' };

/** BullMQ's, LangGraph's and Temporal's, whose messages an app may replace. */
const CLASSES = new Set([
  'DelayedError',
  'WaitingChildrenError',
  'WaitingError',
  'UnrecoverableError',
  'GraphBubbleUp',
  'CompleteAsyncError',
]);

/** What an app throws to tell its framework what to do next. It is no failure, and no policy may act on it. */
export function recogniseControlFlow(error: unknown): FullVerdict | undefined {
  if (!isObject(error)) return undefined;
  const isControlFlow =
    readText(error, 'message')?.startsWith('bullmq:') === true ||
    // An RpcException that is its own payload asks Kafka to deliver again.
    callMethod(error, 'getError') === error ||
    namesOf(error).some((name) => CLASSES.has(name));
  return isControlFlow ? CONTROL_FLOW : undefined;
}
