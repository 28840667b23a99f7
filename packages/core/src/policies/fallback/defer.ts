import { ConfigurationError } from '../../../../errors/src/index.js';
import { writeHazard } from '../../../../ledger/src/internal.js';
import { copyPlainData } from '../../../../platform/src/internal.js';
import type { Call } from '../../call/call.js';

/** Where `@Fallback({ defer })` puts a call: the app's `jobs` option. */
export interface DeferredCalls {
  defer(call: Call, args: readonly unknown[]): Promise<void>;
}

export function missingQueue(place: string): ConfigurationError {
  return new ConfigurationError(
    `${place}: the app has no queue; add jobs: bullJobs({ connection, prefix }) or postgresJobs({ connection, prefix }) to ResilienceModule.forRoot().`,
  );
}

/** By call: gives the arguments that it began with, or throws why they could not be kept. */
const firstArguments = new WeakMap<Call, () => readonly unknown[]>();

/** The method may change its arguments before it fails, so they are copied now, with a key that follows from them. */
export function prepareToDefer(call: Call): void {
  try {
    const args = copyPlainData(call.work.args);
    // oxlint-disable-next-line no-unused-expressions -- The first read fixes the key.
    if (call.operation.idempotencyKeyOf) call.keys.own;
    firstArguments.set(call, () => args);
  } catch (error) {
    // Only a call that has to be stored fails for this.
    firstArguments.set(call, () => {
      throw error;
    });
  }
}

/** Resolves once the call is stored. */
export async function defer(call: Call, place: string): Promise<void> {
  const { jobs } = call.operation.runtime.settings as { readonly jobs?: DeferredCalls };
  if (!jobs) throw missingQueue(place);
  const args = firstArguments.get(call)!();
  // From here it may be in the queue, so no enclosing retry may take it for not done.
  call.noteDelivery('unknown');
  call.root.ledger.note(writeHazard(`a deferred call of ${call.operation.name}`));
  await jobs.defer(call, args);
}
