import { classifyFully } from '../../../errors/src/internal.js';
import { type StepMarker, Step } from '../../../ledger/src/internal.js';
import { currentScope, runInScope } from '../context/scope.js';
import { attemptIn } from './attempt.js';

const EFFECT = { seen: 'an effect()' };

/**
 * Runs one write of a client that no watcher knows. It counts as a write, unless its error shows that it did
 * nothing: so a refused call is retried, and one that may have arrived is not. The call's signal and keys stay.
 */
export async function effect<Result>(work: () => Result | PromiseLike<Result>): Promise<Result> {
  const scope = currentScope();
  if (!scope?.ledger) return work();
  const { request, ledger, failures, context } = scope;
  const attempt = attemptIn(scope);
  const step = new Step(ledger, EFFECT, 'effect');
  const marker: StepMarker = { accountsFor: () => true };
  try {
    const result = await runInScope({ request, attempt, ledger, failures, context, marker }, async () =>
      work(),
    );
    step.finish();
    return result;
  } catch (error) {
    // The app's own classifiers may know the client's errors.
    const { delivery } = attempt ? attempt.call.classify(error) : classifyFully(error);
    step.finish(error ?? true, delivery === 'unknown');
    throw error;
  }
}
