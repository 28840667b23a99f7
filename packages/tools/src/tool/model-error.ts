import { toBoundedJson } from '../../../errors/src/internal.js';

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
