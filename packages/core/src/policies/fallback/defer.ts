import { ConfigurationError } from '../../../../errors/src/index.js';
import type { Call } from '../../call/call.js';
import { writeHazard } from '../../effects/ledger/hazard.js';

/** Where `@Fallback({ defer })` puts a call. The app's queue sets `store`. */
export class Deferrals {
  store: ((call: Call) => Promise<void>) | undefined;
}

export function missingQueue(place: string): ConfigurationError {
  return new ConfigurationError(
    `${place}: the app has no queue; add jobs: bullJobs({ connection, prefix }) to ResilienceModule.forRoot().`,
  );
}

/** Resolves once the call is stored. */
export async function defer(call: Call, place: string): Promise<void> {
  const { store } = call.operation.runtime.stateOf(Deferrals);
  if (!store) throw missingQueue(place);
  // From here it may be in the queue, so no enclosing retry may take it for not done.
  call.noteDelivery('unknown');
  call.root.ledger.note(writeHazard(`a deferred call of ${call.operation.name}`));
  await store(call);
}
