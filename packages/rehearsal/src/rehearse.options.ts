import type * as z from 'zod/mini';
import type { Duration } from '../../core/src/index.js';
import {
  acceptList,
  callback,
  option,
  parseOptions,
  positiveDuration,
  settingsObject,
} from '../../options/src/internal.js';

export const REHEARSAL_RULES = ['broken', 'repeated', 'crashes', 'misleading', 'hangs'] as const;

export type RehearsalRule = (typeof REHEARSAL_RULES)[number];

/** A known finding. `step` is any part of its step's name or place. */
export interface Accepted {
  readonly rule: RehearsalRule;
  readonly step?: string;
}

/** What `rehearse` accepts. */
export interface RehearseOptions {
  /** Runs before each run of the scenario, with no fault. Put the data back here. */
  readonly beforeEach?: () => unknown;
  /**
   * Your own test of the data, after each run. If it throws or returns `false`, that is the finding `broken`.
   * It is given what the scenario returned, or `undefined` if there is no response.
   */
  readonly check?: (response: unknown) => unknown;
  /** How long a call may wait with no Breakwater timeout before it is reported as hanging. Default `'5s'`. */
  readonly patience?: Duration;
  /** Findings to leave out: all of one rule, or those of one step. */
  readonly accept?: readonly (RehearsalRule | Accepted)[];
  /** Hosts off loopback that may be written to again and again, such as a container's name. */
  readonly hosts?: readonly string[];
  /** Called after each run. Default: a line on stderr for each step, once five seconds have passed. */
  readonly onProgress?: (progress: { readonly done: number; readonly total: number }) => void;
}

const rehearseSchema = settingsObject({
  beforeEach: callback<() => unknown>(),
  check: callback<NonNullable<RehearseOptions['check']>>(),
  patience: positiveDuration,
  accept: acceptList(REHEARSAL_RULES, 'step'),
  hosts: option('use a list of host names', (input) => {
    const hosts = [input].flat();
    return hosts.every((host) => typeof host === 'string')
      ? hosts.map((host) => host.trim().toLowerCase())
      : undefined;
  }),
  onProgress: callback<NonNullable<RehearseOptions['onProgress']>>(),
});

export type RehearseSettings = z.output<typeof rehearseSchema>;

export const rehearseSettings = (options: unknown): RehearseSettings =>
  parseOptions(rehearseSchema, options, 'rehearse');
