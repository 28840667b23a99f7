import type { Pool } from '../bulkhead/pool.js';
import type { Call } from '../call/call.js';
import type { Interceptor, Next } from '../call/interceptor.js';
import { ConfigurationError } from '../options/configuration-error.js';
import { nearestName } from '../options/nearest-name.js';
import { parseOptions } from '../options/parse-options.js';
import type { Warnings } from '../runtime/warnings.js';
import { startTimer } from '../time/clock.js';
import { type FaultOptions, faultSchema } from './fault.options.js';
import { Fault } from './fault.js';

/** Injects faults, to rehearse an outage. */
export interface FaultInjector {
  /**
   * Afflicts every method that has this policy name, or the one that is this `Class.method`. It replaces the
   * name's present fault, and returns the function that ends it.
   */
  inject(name: string, fault: FaultOptions): () => void;
}

const PLACE = 'chaos.inject';

/** An app's faults. Without `chaos: true` no chain has their interceptor, so they cost nothing. */
export class Chaos implements FaultInjector {
  hasInjected = false;
  /** Every name that a fault can be aimed at, with the pools of its methods. */
  private readonly targets = new Map<string, Set<Pool>>();
  private readonly active = new Map<string, { readonly fault: Fault; readonly end: () => void }>();

  constructor(
    private readonly isAllowed: boolean,
    private readonly warnings: Warnings,
  ) {}

  get activeNames(): string[] {
    return [...this.active.keys()];
  }

  interceptorFor(names: readonly string[], pool: Pool | undefined): Interceptor | undefined {
    if (!this.isAllowed) return undefined;
    for (const name of names) {
      const pools = this.targets.get(name) ?? new Set();
      this.targets.set(name, pool ? pools.add(pool) : pools);
    }
    return { intercept: (call, next) => this.intercept(names, call, next) };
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

  endAll(): void {
    for (const { end } of this.active.values()) end();
  }

  private poolsOf(name: string): Set<Pool> {
    const pools = this.targets.get(name);
    if (pools) return pools;
    const nearest = nearestName(String(name), this.targets.keys());
    throw new ConfigurationError(
      `${PLACE}: nothing is named ${JSON.stringify(name)}; use ${nearest ? `"${nearest}"` : "a policy's name, or Class.method"}.`,
    );
  }

  private intercept(names: readonly string[], call: Call, next: Next): Promise<unknown> {
    const fault =
      this.active.size > 0
        ? names.map((name) => this.active.get(name)?.fault).find((each) => each?.hits())
        : undefined;
    const { attempt } = call;
    if (fault) attempt.prelude = () => fault.afflict(attempt);
    return next(call);
  }
}
