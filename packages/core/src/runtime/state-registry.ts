import { inspect, isDeepStrictEqual } from 'node:util';
import { ConfigurationError } from '../../../errors/src/index.js';
import type { Revision } from './revision.js';

const MAX_ENTRIES = 10_000;

/** One use of a policy, with its layers of options merged. */
export interface ResolvedOptions<Options extends object = object> {
  readonly options: Options;
  /** Without a name the state is not shared. */
  readonly name: string | undefined;
  /** What events and snapshots call it. */
  readonly label: string;
  readonly place: string;
  /** Takes the state that exists under the name, whatever its settings. */
  readonly adopts: boolean;
  /** Finds the state of a use with no name when its operation is built again. */
  readonly identity: object;
  /** The change of settings that it is built again for. */
  readonly revision: Revision | undefined;
}

interface Configurable<Settings> {
  configure(settings: Settings): void;
}

interface Entry<Settings, State> {
  settings: Settings;
  readonly state: State;
  readonly place: string;
}

/** The breakers, bulkheads or budgets of one app. */
export class StateRegistry<Settings extends object, State extends Configurable<Settings>> {
  private readonly entries = new Map<unknown, Entry<Settings, State>>();
  private readonly labelCounts = new Map<string, number>();

  constructor(
    private readonly noun: string,
    /** `id` is the label, numbered where several have the same one. */
    private readonly create: (label: string, settings: Settings, id: string) => State,
    /** The settings that cannot change while the app runs. */
    private readonly fixed: readonly (keyof Settings & string)[] = [],
  ) {}

  obtain(resolved: ResolvedOptions, settings: Settings): State {
    const { name, identity, revision, place } = resolved;
    const entry = this.entries.get(name ?? identity) ?? this.add(resolved, settings);
    const agreed = revision ? revision.proposals.get(entry) : entry;
    if (agreed) this.requireAgreement(resolved, settings, agreed as Entry<Settings, State>);
    else if (revision) this.propose(revision, entry, settings, place);
    return entry.state;
  }

  all(): State[] {
    return [...this.entries.values()].map(({ state }) => state);
  }

  private add(
    { name, identity, label, place, revision }: ResolvedOptions,
    settings: Settings,
  ): Entry<Settings, State> {
    if (this.entries.size >= MAX_ENTRIES) {
      throw new ConfigurationError(
        `${place}: the app already has ${MAX_ENTRIES} of the kind ${this.noun}; use a fixed name per dependency.`,
      );
    }
    const sameLabel = this.labelCounts.get(label) ?? 0;
    const state = this.create(label, settings, sameLabel === 0 ? label : `${label}~${sameLabel + 1}`);
    const entry = { settings, state, place };
    this.labelCounts.set(label, sameLabel + 1);
    this.entries.set(name ?? identity, entry);
    revision?.rollbacks.push(() => {
      this.labelCounts.set(label, sameLabel);
      this.entries.delete(name ?? identity);
    });
    return entry;
  }

  private requireAgreement(
    { label, place, adopts }: ResolvedOptions,
    settings: Settings,
    agreed: Entry<Settings, State>,
  ): void {
    const keys = Object.keys(settings) as (keyof Settings & string)[];
    const key = keys.find((each) => !isDeepStrictEqual(settings[each], agreed.settings[each]));
    if (adopts || key === undefined) return;
    throw new ConfigurationError(
      `${place}: the ${this.noun} "${label}" has ${key} ${inspect(settings[key])} here, but ` +
        `${inspect(agreed.settings[key])} at ${agreed.place}; set it once in policies.${label}, or use two names.`,
    );
  }

  private propose(
    revision: Revision,
    entry: Entry<Settings, State>,
    settings: Settings,
    place: string,
  ): void {
    const fixed = this.fixed.find((key) => settings[key] !== entry.settings[key]);
    if (fixed)
      throw new ConfigurationError(`${place}: ${fixed} cannot change while the app runs; restart with it.`);
    revision.proposals.set(entry, { settings, place });
    if (!isDeepStrictEqual(settings, entry.settings))
      revision.commits.push(() => entry.state.configure((entry.settings = settings)));
  }
}
