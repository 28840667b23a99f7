import type { Work } from '../call/call.js';
import { type CurrentCall, viewOf } from '../context/current-call.js';
import { type FallbackHandler, type FallbackOptions, fallbackSchema } from '../fallback/fallback.options.js';
import { parseOptions, settingsObject } from '../options/parse-options.js';
import { boolean, name } from '../options/values.js';
import type { Blueprint } from './blueprint.js';
import { type PolicyOptions, policyShape } from './policy.options.js';

/** A policy that is written where it is used. */
export interface InlinePolicyOptions<Substitute = never> extends PolicyOptions {
  /** What events and errors call it. In a Nest app it also shares state and reads `policies[name]`. */
  readonly name?: string;
  /** Your word that running the function twice does no harm. Default `false`. */
  readonly idempotent?: boolean;
  /** What answers after a `system` failure: a function or `{ value }`. Default: none. */
  readonly fallback?:
    | FallbackHandler<Substitute | PromiseLike<Substitute>>
    | Exclude<FallbackOptions<Substitute>, { method: string } | { defer: true }>;
}

/** The function that a policy runs. It gets the current call. */
export type GuardedFunction<Result> = (call: CurrentCall) => Result | PromiseLike<Result>;

const inlineSchema = settingsObject({
  name,
  idempotent: boolean,
  fallback: fallbackSchema.refine(
    ({ method, defer }) => !method && !defer,
    'use a function or { value }, since there is no class here',
  ),
  ...policyShape,
});

/** `place` is the function that was given the options. */
export function inlineBlueprint(input: unknown, place: string): Blueprint {
  const { name: policy, fallback, ...options } = parseOptions(inlineSchema, input, place);
  return {
    ...options,
    policy,
    operation: policy ?? place,
    fallbacks: fallback && [fallback],
    placeOf: (kind) => `${kind} in ${place}`,
  };
}

const NO_ARGUMENTS: readonly unknown[] = [];

export function functionWork(guarded: GuardedFunction<unknown>): Work {
  return { self: undefined, args: NO_ARGUMENTS, run: (attempt) => guarded(viewOf(attempt)) };
}
