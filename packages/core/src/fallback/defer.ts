import type { Call } from '../call/call.js';
import { deriveKey } from '../call/idempotency-keys.js';
import { ConfigurationError } from '../options/configuration-error.js';

/** A call that may have happened is stored only if running it again does no harm. */
export function canDefer(call: Call): boolean {
  return call.operation.idempotent || call.delivery !== 'unknown';
}

/** Resolves once the call is stored. */
export async function defer(call: Call, place: string): Promise<void> {
  const { operation, idempotencyKey, work } = call;
  const { jobs } = operation.runtime;
  const queue = jobs.queueFor(place);
  if (!jobs.find('method', operation.name)) {
    throw new ConfigurationError(
      `${place}: no worker could find this method; defer needs a singleton provider that exists when the app starts.`,
    );
  }

  // From here it may be in the queue, so no enclosing retry may take it for not done.
  call.delivery = 'unknown';
  // An idempotent caller that retries all the same defers it under the same ticket.
  const ticket = deriveKey(idempotencyKey, 'ticket');
  await queue.submit({
    ticket,
    kind: 'method',
    name: operation.name,
    args: work.args,
    idempotencyKey,
    isDeferred: true,
  });
}
