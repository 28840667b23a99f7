import { ConfigurationError } from '../../../../errors/src/index.js';
import { nearestName, parseOptions } from '../../../../options/src/internal.js';
import { startTimer } from '../../../../platform/src/internal.js';
import type { Warnings } from '../../events/warnings.js';
import type { Capacity } from '../../operation/policy-definition.js';
import type { PolicyState, Runtime } from '../../runtime/runtime.js';
import { Fault } from './fault.js';
import { type FaultOptions, faultSchema } from './fault.options.js';

/** Injects faults, to rehearse an outage. */
export interface FaultInjector {
  /**
   * Afflicts every method that has this policy name, or the one that is this `Class.method`. It replaces the
   * name's present fault, and returns the function that ends it.
   */
  inject(name: string, fault: FaultOptions): () => void;
}

const PLACE = 'chaos.inject';

/** An app's faults. */
export class Chaos implements FaultInjector, PolicyState {
  readonly isAllowed: boolean;
  hasInjected = false;
  /** Every name that a fault can be aimed at, with the pools of its methods. */
  private readonly targets = new Map<string, Set<Capacity>>();
  private readonly active = new Map<string, { readonly fault: Fault; readonly end: () => void }>();
  private readonly warnings: Warnings;

  constructor({ settings, warnings, closing }: Runtime<{ readonly chaos?: boolean }>) {
    this.isAllowed = settings.chaos === true;
    this.warnings = warnings;
    closing.watch(() => this.active.forEach(({ end }) => end()));
  }

  addTargets(names: readonly string[], pool: Capacity | undefined): void {
    for (const name of names) {
      const pools = this.targets.get(name) ?? new Set();
      this.targets.set(name, pool ? pools.add(pool) : pools);
    }
  }

  /** The fault that hits the next attempt of a method with these names. */
  faultFor(names: readonly string[]): Fault | undefined {
    if (this.active.size === 0) return undefined;
    return names.map((name) => this.active.get(name)?.fault).find((fault) => fault?.hits());
  }

  snapshot(): { faults: string[] } {
    return { faults: [...this.active.keys()] };
  }

  inject(name: string, options: FaultOptions): () => void {
    if (!this.isAllowed)
      throw new ConfigurationError(
        `${PLACE}: faults are off; set chaos: true in ResilienceModule.forRoot().`,
      );
    const settings = parseOptions(faultSchema, options, PLACE);
    const pools = [...this.poolsOf(name)];
    if (settings.exhaustPool && pools.length === 0)
      throw new ConfigurationError(`${PLACE}: "${name}" has no bulkhead to exhaust; give it one.`);

    this.active.get(name)?.end();
    const fault = new Fault(name, settings);
    const stops = settings.exhaustPool ? pools.map((pool) => pool.exhaust()) : [];
    const end = (): void => {
      if (fault.ended.raised) return;
      this.active.delete(name);
      fault.ended.raise();
      for (const stop of stops) stop();
    };
    stops.push(startTimer(settings.for ?? 60_000, end));
    this.active.set(name, { fault, end });
    this.hasInjected = true;
    this.warnings.everyMinute(`fault ${name}`, () => `A fault is being injected into "${name}".`);
    return end;
  }

  private poolsOf(name: string): Set<Capacity> {
    const pools = this.targets.get(name);
    if (pools) return pools;
    const nearest = nearestName(String(name), this.targets.keys());
    throw new ConfigurationError(
      `${PLACE}: nothing is named ${JSON.stringify(name)}; use ${nearest ? `"${nearest}"` : "a policy's name, or Class.method"}.`,
    );
  }
}
