import { classify } from '../../../errors/src/index.js';
import { FailureReporter } from '../../../nest/src/internal.js';
import { type ModelError, modelErrorOf } from './model-error.js';
import { ToolExecutionException } from './tool-execution.exception.js';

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
