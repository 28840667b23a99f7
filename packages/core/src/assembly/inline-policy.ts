import { types } from 'node:util';
import {
  boolean,
  listOf,
  name,
  parseOptions,
  refined,
  settingsObject,
} from '../../../options/src/internal.js';
import { isAsyncIterable, isObject, read } from '../../../platform/src/internal.js';
import { type CurrentCall, viewOf } from '../call/current-call.js';
import { NO_ARGUMENTS } from '../call/key-of.js';
import type { Work } from '../call/work.js';
import type { OperationSpec } from '../operation/operation-spec.js';
import type { Operation } from '../operation/operation.js';
import {
  type FallbackHandler,
  type FallbackOptions,
  fallbackSchema,
} from '../policies/fallback/fallback.options.js';
import { guardGenerator, isAsyncGeneratorFunction } from '../streams/generator-work.js';
import { alsoAsGenerator } from '../streams/lazy-generator.js';
import type { PolicyUse } from './define-policy.js';
import { type PolicyOptions, policyShape } from './policy.options.js';

/** A policy that is written where it is used. */
export interface InlinePolicyOptions<Substitute = never> extends PolicyOptions {
  /** What events and errors call it. In a Nest app it also shares state and reads `policies[name]`. */
  readonly name?: string;
  /** Declares that running the function twice does no harm. Default `false`. */
  readonly idempotent?: boolean;
  /** What answers after a `system` failure: a function or `{ value }`. Default: none. */
  readonly fallback?:
    | FallbackHandler<Substitute | PromiseLike<Substitute>>
    | Exclude<FallbackOptions<Substitute>, { method: string } | { defer: true }>;
  /** Policies of your own, from `definePolicy`. */
  readonly use?: readonly PolicyUse[];
}

/** The function that a policy runs. It gets the current call. */
export type GuardedFunction<Result> = (call: CurrentCall) => Result | PromiseLike<Result>;

/** An `async function*` that a policy runs. */
export type GuardedGenerator<Value, Return> = (call: CurrentCall) => AsyncGenerator<Value, Return, undefined>;

const inlineSchema = settingsObject({
  name,
  idempotent: boolean,
  fallback: refined(
    fallbackSchema,
    ({ method, defer }) => !method && !defer,
    'use a function or { value }, since there is no class here',
  ),
  use: listOf<PolicyUse>('use a list of policies from definePolicy, each with its options', (each) =>
    isObject(read(each, 'policy')),
  ),
  ...policyShape,
});

/** `place` is the function that was given the options. */
export function inlineSpec(input: unknown, place: string): OperationSpec {
  const parsed = parseOptions(inlineSchema, input, place);
  const { name: policy, idempotent, describeArgs, use, ...options } = parsed;
  return {
    operation: policy ?? place,
    policy,
    idempotent,
    describeArgs,
    options: Object.fromEntries(
      Object.entries(options).map(([kind, given]) => [kind, given && [given as object]]),
    ),
    extraPolicies: use?.map((each) => each.policy),
    placeOf: (kind) => `${kind} in ${place}`,
  };
}

/** What one run of a function adds to its policy. */
export interface RunOptions {
  /** Its abort ends the call at once. */
  readonly signal?: AbortSignal;
  /** What `key` functions and the fallback get, in place of a method's arguments. */
  readonly args?: readonly unknown[];
}

export function runFunction(
  operation: Operation,
  guarded: GuardedFunction<unknown>,
  { signal, args = NO_ARGUMENTS }: RunOptions = {},
): Promise<unknown> | AsyncGenerator<unknown, unknown> {
  let returned: unknown;
  const work: Work = { self: undefined, args, run: (attempt) => (returned = guarded(viewOf(attempt))) };
  if (isAsyncGeneratorFunction(guarded)) return guardGenerator(() => operation, work, signal && { signal });
  const outcome = operation.execute(work, signal && { signal });
  const mayBeGenerator = returned === undefined ? !types.isAsyncFunction(guarded) : isAsyncIterable(returned);
  return mayBeGenerator ? alsoAsGenerator(outcome) : outcome;
}
