import type * as z from 'zod/mini';
import type { Duration } from '../../core/src/index.js';
import {
  callback,
  option,
  parseOptions,
  positiveDuration,
  settingsObject,
} from '../../options/src/internal.js';
import { read } from '../../platform/src/internal.js';

export const REHEARSAL_RULES = ['repeated', 'hangs', 'crashes'] as const;

export type RehearsalRule = (typeof REHEARSAL_RULES)[number];

/** A known finding. `step` is any part of its step's name. */
export interface Accepted {
  readonly rule: RehearsalRule;
  readonly step?: string;
}

/** What `rehearse` accepts. */
export interface RehearseOptions {
  /** Runs before each run of the scenario, with no fault. Put the data back here. */
  readonly beforeEach?: () => unknown;
  /** How long a call may wait with no Breakwater timeout before it is reported as hanging. Default `'5s'`. */
  readonly patience?: Duration;
  /** Findings to leave out: all of one rule, or those of one step. */
  readonly accept?: readonly (RehearsalRule | Accepted)[];
  /** Hosts off loopback that may be written to again and again, such as a container's name. */
  readonly hosts?: readonly string[];
  /** Called after each run. Default: a line on stderr for each step, once five seconds have passed. */
  readonly onProgress?: (progress: { readonly done: number; readonly total: number }) => void;
}

function toAccepted(input: unknown): Accepted | undefined {
  const [rule, step = ''] = typeof input === 'string' ? [input] : [read(input, 'rule'), read(input, 'step')];
  return REHEARSAL_RULES.includes(rule as RehearsalRule) && typeof step === 'string'
    ? { rule: rule as RehearsalRule, step }
    : undefined;
}

function listOf<Item>(toItem: (input: unknown) => Item | undefined) {
  return (input: unknown): Item[] | undefined => {
    const items = [input].flat().map(toItem);
    return items.every((item) => item !== undefined) ? items : undefined;
  };
}

const rehearseSchema = settingsObject({
  beforeEach: callback<() => unknown>(),
  patience: positiveDuration,
  accept: option(
    `use a list of rules (${REHEARSAL_RULES.join(', ')}), or of { rule, step }`,
    listOf(toAccepted),
  ),
  hosts: option(
    'use a list of host names',
    listOf((host) => (typeof host === 'string' ? host.trim().toLowerCase() : undefined)),
  ),
  onProgress: callback<NonNullable<RehearseOptions['onProgress']>>(),
});

export type RehearseSettings = z.output<typeof rehearseSchema>;

export const rehearseSettings = (options: unknown): RehearseSettings =>
  parseOptions(rehearseSchema, options, 'rehearse');
