import { Fleet } from '../../fleet/fleet.js';
import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import { Breaker } from './breaker.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import type { CircuitSnapshot } from './circuit-handle.js';
import { SharedCircuits } from './shared-circuits.js';

/** One app's breakers. */
export class Breakers implements PolicyState {
  readonly registry = new StateRegistry<CircuitSettings, Breaker>(
    'circuit breaker',
    (name, settings) => this.create(name, settings),
    ['shared'],
  );
  private readonly shared: SharedCircuits[] = [];

  constructor(private readonly runtime: Runtime) {}

  /** Takes over the fleet's circuits. */
  async start(): Promise<void> {
    await Promise.all(this.shared.map((circuits) => circuits.sync()));
  }

  snapshot(): { circuits: CircuitSnapshot[] } {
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
    const { link } = this.runtime.stateOf(Fleet);
    if (settings.shared && link) this.shared.push(new SharedCircuits(breaker, link));
    return breaker;
  }
}
