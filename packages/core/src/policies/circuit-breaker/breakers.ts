import type { FleetLink } from '../../fleet/fleet-link.js';
import { Fleet } from '../../fleet/fleet.js';
import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import { Breaker } from './breaker.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitSnapshot } from './circuit-handle.js';
import { SharedCircuits } from './shared-circuits.js';

export interface BreakerSnapshot {
  readonly circuits: readonly CircuitSnapshot[];
}

/** One app's breakers. */
export class Breakers implements PolicyState {
  readonly registry = new StateRegistry<CircuitSettings, Breaker>(
    'circuit breaker',
    (name, settings) => this.create(name, settings),
    ['shared'],
  );
  private readonly shared: SharedCircuits[] = [];
  private readonly fleet: FleetLink | undefined;

  constructor(private readonly runtime: Runtime) {
    this.fleet = runtime.stateOf(Fleet).link;
  }

  /** Takes over the fleet's circuits. */
  async start(): Promise<void> {
    await Promise.all(this.shared.map((circuits) => circuits.sync()));
  }

  snapshot(): BreakerSnapshot {
    return { circuits: this.registry.all().flatMap((breaker) => breaker.snapshot()) };
  }

  /** In this process only. A circuit that was forced open stays so. */
  reset(): void {
    for (const breaker of this.registry.all())
      if (!breaker.circuit(undefined).forced) breaker.follow(undefined, 'reset', 0);
  }

  dispose(): void {
    for (const circuits of this.shared) circuits.stop();
    for (const breaker of this.registry.all()) breaker.shutdown();
  }

  private create(name: string, settings: CircuitSettings): Breaker {
    const breaker = new Breaker(name, settings, this.runtime.events);
    if (settings.shared && this.fleet) this.shared.push(new SharedCircuits(breaker, this.fleet));
    return breaker;
  }
}
