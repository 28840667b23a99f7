import { LRUCache } from '../../../../platform/src/internal.js';
import { boundedKey } from '../../call/key-of.js';
import { currentRequestId } from '../../context/scope.js';
import type { EventBus } from '../../events/event-bus.js';
import type { CircuitNotice } from '../../fleet/store.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitHandle, CircuitSnapshot, CircuitState } from './circuit-handle.js';
import { Circuit } from './circuit.js';

/** About 9 KB each. The one that was used longest ago makes room. */
export const MAX_KEYED_CIRCUITS = 1_000;

export type CircuitEvent =
  | {
      readonly type: 'circuit';
      readonly from: CircuitState;
      readonly to: CircuitState;
      /** Which circuit, where the breaker has one per key. */
      readonly key: string | undefined;
    }
  | { readonly type: 'rejected'; readonly reason: 'circuit-open' };

type Change = CircuitNotice['change'];

/** The circuits under one name: one, and one more per key. Forcing or resetting the main one reaches them all. */
export class Breaker {
  /** Called for the changes that this process decides, and not for those that it takes from the fleet. */
  onDecision: ((key: string | undefined, change: Change) => void) | undefined;
  private readonly main: Circuit;
  private keyed: LRUCache<string, Circuit> | undefined;

  constructor(
    readonly name: string,
    public settings: CircuitSettings,
    private readonly events: EventBus,
  ) {
    this.main = this.createCircuit(undefined);
  }

  circuit(key: string | undefined): Circuit {
    if (key === undefined) return this.main;
    this.keyed ??= new LRUCache({ max: MAX_KEYED_CIRCUITS, dispose: (evicted) => evicted.shutdown() });
    let circuit = this.keyed.get(key);
    if (!circuit) {
      this.keyed.set(key, (circuit = this.createCircuit(key)));
      if (this.main.forced) circuit.forceOpen();
    }
    return circuit;
  }

  handle(givenKey: string | undefined): CircuitHandle {
    const key = givenKey && boundedKey(givenKey);
    const circuit = (): Circuit => this.circuit(key);
    const decide = (change: Change): void => {
      this.follow(key, change, 0);
      this.onDecision?.(key, change);
    };
    return {
      get state() {
        return circuit().state;
      },
      get opossum() {
        return circuit().opossum;
      },
      forceOpen: () => decide('forced'),
      reset: () => decide('reset'),
    };
  }

  follow(key: string | undefined, change: Change, remainingMs: number): void {
    if (change === 'open') return remainingMs > 0 ? this.circuit(key).openFor(remainingMs) : undefined;
    for (const circuit of key === undefined ? this.circuits() : [this.circuit(key)]) {
      if (change === 'forced') circuit.forceOpen();
      else circuit.reset();
    }
  }

  configure(settings: CircuitSettings): void {
    this.settings = settings;
    for (const circuit of this.circuits()) circuit.configure(settings);
  }

  snapshot(): CircuitSnapshot[] {
    return this.circuits().map((circuit) => circuit.snapshot());
  }

  shutdown(): void {
    for (const circuit of this.circuits()) circuit.shutdown();
  }

  private circuits(): Circuit[] {
    return [this.main, ...(this.keyed?.values() ?? [])];
  }

  private createCircuit(key: string | undefined): Circuit {
    const policy = this.name;
    return new Circuit(policy, key, this.settings, (from, to, operation) => {
      if (to === 'open' && operation !== undefined) this.onDecision?.(key, 'open');
      // The reset timer runs in the context of the request that opened the circuit, long after it.
      const requestId = operation === undefined ? undefined : currentRequestId();
      this.events.emit<CircuitEvent>({
        type: 'circuit',
        from,
        to,
        key,
        policy,
        operation: operation ?? policy,
        requestId,
      });
    });
  }
}
