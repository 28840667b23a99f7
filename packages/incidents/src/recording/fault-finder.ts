import { type Call, effectiveSettingsOf, type Operation, type Runtime } from '../../../core/src/internal.js';
import { BulkheadFullException, CircuitOpenException } from '../../../errors/src/index.js';
import { causeChain } from '../../../errors/src/internal.js';
import type { WatchedFailure } from '../../../ledger/src/internal.js';
import { firstFound, isObject } from '../../../platform/src/internal.js';
import type { Fault } from './fault.js';

/** How long after a watcher saw a failure an error with no link to it is taken for its result. */
const RECENT_MS = 5_000;

/** Decides whether an error is a dependency's failure, and whose. */
export class FaultFinder {
  private readonly byError = new WeakMap<object, Fault>();
  /** Where each guarded method last failed. A refusal by its breaker names no address. */
  private readonly addresses = new WeakMap<object, string>();
  private latestWatched: Fault | undefined;

  constructor(private readonly runtime: Runtime) {}

  /** The fault that this error, or one that it wraps, was found to be. */
  known(error: unknown): Fault | undefined {
    return firstFound(causeChain(error), (link) => (isObject(link) ? this.byError.get(link) : undefined));
  }

  ofWatched({ address, error, isWrite }: WatchedFailure): Fault | undefined {
    // Anything else is an HTTP status, or the word for a connection that closed.
    const verdict = isObject(error) ? this.runtime.classify(error) : undefined;
    if (verdict && !verdict.countsAgainstBreaker) return undefined;
    const isWriteInDoubt = isWrite && (verdict?.delivery ?? 'unknown') === 'unknown';
    return (this.latestWatched = this.remember(error, {
      address,
      cause: error,
      since: Date.now(),
      isWriteInDoubt,
    }));
  }

  /** `suspect` is what a watcher last saw fail in the call's request. */
  ofCall(call: Call, error: unknown, elapsedMs: number, suspect: Fault | undefined): Fault | undefined {
    if (call.passedOn) return this.known(error);
    const { countsAgainstBreaker, category } = call.classify(error);
    const isRefusal = error instanceof CircuitOpenException || error instanceof BulkheadFullException;
    if (!countsAgainstBreaker && !isRefusal) return undefined;

    const { operation } = call;
    const startedAt = Math.floor(Date.now() - elapsedMs);
    const seen = this.known(error) ?? (suspect && suspect.since >= startedAt - 1 ? suspect : undefined);
    if (seen?.address) this.addresses.set(operation, seen.address);
    // An error that we do not recognise may be the method's own.
    const address = seen?.address ?? (category === 'unrecognised' ? undefined : this.likelyAddressOf(call));
    const name = givenNameOf(call) ?? (address ? undefined : operation.name);
    const since = category === 'timeout' ? startedAt : Date.now();
    return this.remember(error, { name, address, cause: error, since });
  }

  /** An ORM or a pool may answer an outage with an error of its own, which wraps nothing. */
  guess(error: unknown): Fault | undefined {
    const { category } = this.runtime.classify(error);
    const latest = this.latestWatched;
    const isLikely = category === 'unavailable' || category === 'timeout';
    if (!isLikely || !latest || Date.now() - latest.since > RECENT_MS) return undefined;
    return { address: latest.address, cause: latest.cause, since: Date.now() };
  }

  private likelyAddressOf({ operation }: Call): string | undefined {
    return this.addresses.get(operation) ?? this.runtime.dependencies.onlyAddressOf(operation.name);
  }

  private remember(error: unknown, fault: Fault): Fault {
    if (isObject(error)) this.byError.set(error, fault);
    return fault;
  }
}

/** The name that the user gave the method's breaker or policy. */
function givenNameOf({ operation }: Call): string | undefined {
  const breaker = effectiveSettingsOf(operation as Operation).circuitBreaker?.name;
  return [breaker, operation.policy].find((name) => name !== undefined && name !== operation.name);
}
