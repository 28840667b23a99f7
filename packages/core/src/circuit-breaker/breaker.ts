import { LRUCache } from 'lru-cache';
import { currentRequestId } from '../context/scope.js';
import type { EventBus } from '../runtime/events.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitHandle, CircuitSnapshot, CircuitState } from './circuit-handle.js';
import { Circuit } from './circuit.js';

/** About 7 KB each. The one that was used longest ago makes room. */
const MAX_KEYED_CIRCUITS = 1_000;

/** The circuits under one name: one, and one more per key. Forcing or resetting it reaches them all. */
export class Breaker implements CircuitHandle {
  private readonly main: Circuit;
  private keyed: LRUCache<string, Circuit> | undefined;

  constructor(
    readonly name: string,
    readonly settings: CircuitSettings,
    private readonly events: EventBus,
  ) {
    this.main = this.createCircuit(undefined);
  }

  get state(): CircuitState {
    return this.main.state;
  }

  get opossum(): CircuitHandle['opossum'] {
    return this.main.opossum;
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

  forceOpen(): void {
    for (const circuit of this.circuits()) circuit.forceOpen();
  }

  reset(): void {
    for (const circuit of this.circuits()) circuit.reset();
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
      // The reset timer runs in the context of the request that opened the circuit, long after it.
      const requestId = operation === undefined ? undefined : currentRequestId();
      this.events.emit({ type: 'circuit', from, to, key, policy, operation: operation ?? policy, requestId });
    });
  }
}
