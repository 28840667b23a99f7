import { classify } from '../../../errors/src/index.js';
import { toBoundedJson } from '../../../errors/src/internal.js';
import { FailureReporter } from '../../../nest/src/internal.js';
import { ToolExecutionException } from './tool-execution.exception.js';

/** A failure as a model may see it. */
export interface ModelError {
  readonly code: string;
  readonly message: string;
  /** The same call may succeed later, and sending it again does nothing twice. */
  readonly retryable: boolean;
  /** Its effect may have landed, so the model should check before it calls again. */
  readonly mayHaveHappened: boolean;
}

const MAX_DETAILS_LENGTH = 2_000;

export function modelErrorOf(
  { code, message, details }: { readonly code: string; readonly message: string; readonly details?: unknown },
  effects: Pick<ModelError, 'retryable' | 'mayHaveHappened'>,
): ModelError {
  const shown =
    details === undefined ? undefined : JSON.stringify(toBoundedJson(details, MAX_DETAILS_LENGTH).value);
  return { code, message: shown ? `${message}: ${shown}` : message, ...effects };
}

/** Describes an error so that a model can correct its call, with nothing that the envelope would hide. */
export function toModelError(error: unknown): ModelError {
  if (error instanceof ToolExecutionException) return error.forModel;
  const { kind, decision, delivery } = classify(error);
  const mayHaveHappened = kind !== 'business' && delivery === 'unknown';
  return modelErrorOf(new FailureReporter().answerTo(error), {
    retryable: decision !== 'NON_RETRYABLE' && !mayHaveHappened,
    mayHaveHappened,
  });
}
