// What a run leaves changed for the next run of the same call. A job's tries and an event's each get a fresh copy
// of their input, so this is no part of the ledger's proof.
import type { Ledger } from '../record/ledger.js';
import { ArgumentsSnapshot, type Change } from './arguments-snapshot.js';

interface RepeatableCall {
  readonly operation: {
    readonly declaredIdempotent: boolean;
    readonly runtime: { readonly watchers: unknown };
  };
  readonly work: { readonly args: readonly unknown[] };
}

const RESPONSE: Change = { kind: 'output', reason: 'write-begun', seen: 'its response' };

const isReference = (value: unknown): boolean => typeof value === 'object' && value !== null;

/** For a policy that may repeat the call, before the first run. Arguments that hold no object cost nothing. */
export function snapshotArguments({ operation, work }: RepeatableCall): ArgumentsSnapshot | undefined {
  return operation.declaredIdempotent || !operation.runtime.watchers || !work.args.some(isReference)
    ? undefined
    : new ArgumentsSnapshot(work.args);
}

/** The code of this ledger has sent something to the client of its own request. */
export function noteResponseWrite(ledger: Ledger): void {
  for (let each: Ledger | undefined = ledger; each && !each.hasResponded; each = each.parent)
    each.hasResponded = true;
}

export function changeSince(
  snapshot: ArgumentsSnapshot | undefined,
  { call, ledger }: { readonly call: RepeatableCall; readonly ledger: Ledger },
): Change | undefined {
  if (call.operation.declaredIdempotent) return undefined;
  return snapshot?.change ?? (ledger.hasResponded ? RESPONSE : undefined);
}
