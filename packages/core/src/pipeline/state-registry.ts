import { inspect, isDeepStrictEqual } from 'node:util';
import { ConfigurationError } from '../errors/exceptions/configuration-error.js';
import type { ResolvedOptions } from './policy-definition.js';

const MAX_ENTRIES = 10_000;

/** The breakers, bulkheads or budgets of one app. */
export class StateRegistry<Settings extends object, State> {
  private readonly entries = new Map<unknown, { settings: Settings; state: State; place: string }>();

  private readonly labelCounts = new Map<string, number>();

  constructor(
    private readonly noun: string,
    /** `id` is the label, numbered where several have the same one. */
    private readonly create: (label: string, settings: Settings, id: string) => State,
  ) {}

  obtain({ name, label, place, adopts }: ResolvedOptions, settings: Settings): State {
    const existing = this.entries.get(name);
    if (existing) {
      const keys = Object.keys(settings) as (keyof Settings & string)[];
      const key = keys.find((each) => !isDeepStrictEqual(settings[each], existing.settings[each]));
      if (adopts || key === undefined) return existing.state;
      throw new ConfigurationError(
        `${place}: the ${this.noun} "${label}" has ${key} ${inspect(settings[key])} here, but ` +
          `${inspect(existing.settings[key])} at ${existing.place}; set it once in policies.${label}, or use two names.`,
      );
    }

    if (this.entries.size >= MAX_ENTRIES) {
      throw new ConfigurationError(
        `${place}: the app already has ${MAX_ENTRIES} of the kind ${this.noun}; use a fixed name per dependency.`,
      );
    }
    const twins = this.labelCounts.get(label) ?? 0;
    this.labelCounts.set(label, twins + 1);
    const state = this.create(label, settings, twins === 0 ? label : `${label}~${twins + 1}`);
    this.entries.set(name ?? Symbol(label), { settings, state, place });
    return state;
  }

  all(): State[] {
    return [...this.entries.values()].map(({ state }) => state);
  }
}
