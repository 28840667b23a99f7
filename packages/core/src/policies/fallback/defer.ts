import { ConfigurationError } from '../../../../errors/src/index.js';
import { writeHazard } from '../../../../ledger/src/internal.js';
import { copyPlainData } from '../../../../platform/src/internal.js';
import type { Call } from '../../call/call.js';
import { currentTenant, type Tenant } from '../../runtime/current-tenant.js';

/** Where `@Fallback({ defer })` puts a call: the app's `jobs` option. */
export interface DeferredCalls {
  defer(call: Call, args: readonly unknown[], tenant: Tenant): Promise<void>;
}

export function missingQueue(place: string): ConfigurationError {
  return new ConfigurationError(
    `${place}: the app has no queue; add jobs: bullJobs({ connection, prefix }) or postgresJobs({ connection, prefix }) to ResilienceModule.forRoot().`,
  );
}

/** By call: gives the arguments and the tenant that it began with, or throws why they could not be kept. */
const beginnings = new WeakMap<Call, () => { readonly args: readonly unknown[]; readonly tenant: Tenant }>();

/** The arguments and the tenant may change before the method fails, so they are taken now, with a key that follows from them. */
export function prepareToDefer(call: Call): void {
  try {
    const args = copyPlainData(call.work.args);
    const tenant = currentTenant(call.operation.runtime);
    // oxlint-disable-next-line no-unused-expressions -- The first read fixes the key.
    if (call.operation.idempotencyKeyOf) call.keys.own;
    beginnings.set(call, () => ({ args, tenant }));
  } catch (error) {
    // Only a call that has to be stored fails for this.
    beginnings.set(call, () => {
      throw error;
    });
  }
}

/** Resolves once the call is stored. */
export async function defer(call: Call, place: string): Promise<void> {
  const { jobs } = call.operation.runtime.settings as { readonly jobs?: DeferredCalls };
  if (!jobs) throw missingQueue(place);
  const { args, tenant } = beginnings.get(call)!();
  // From here it may be in the queue, so no enclosing retry may take it for not done.
  call.noteDelivery('unknown');
  call.root.ledger.note(writeHazard(`a deferred call of ${call.operation.name}`));
  await jobs.defer(call, args, tenant);
}
