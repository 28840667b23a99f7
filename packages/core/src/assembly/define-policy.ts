import { ConfigurationError } from '../../../errors/src/index.js';
import {
  callback,
  name as policyName,
  parseOptions,
  refined,
  settingsWith,
} from '../../../options/src/internal.js';
import type { ExtraPolicy } from '../operation/operation-spec.js';
import type { Stage } from '../operation/policy-definition.js';
import { CustomInterceptor, type PolicyHandler } from '../policies/custom/custom.interceptor.js';

/** A policy of your own. Give one of `inside` and `outside`. */
export interface CustomPolicyDefinition<Options> {
  /** What errors call it, and what another policy can stand next to. */
  readonly name: string;
  /** The policy that it runs just inside of, such as `'retry'`. That one need not be switched on. */
  readonly inside?: string;
  /** The policy that it runs just outside of. */
  readonly outside?: string;
  /** Runs once per guarded method, so state that it makes belongs to that method. */
  readonly create: (options: Options) => PolicyHandler;
}

/** A policy of your own with its options, for `use` in `createPolicy` or `execute`. */
export interface PolicyUse {
  readonly policy: ExtraPolicy;
}

type Create = (options: unknown) => unknown;

const definitionSchema = refined(
  settingsWith({ name: policyName, create: callback<Create>() }, { inside: policyName, outside: policyName }),
  ({ inside, outside }) => (inside === undefined) !== (outside === undefined),
  'give one of inside and outside',
);

/** Makes a policy from a function of the call and `next`. A wrong definition throws here. */
export function customPolicy<Options = void>(
  definition: CustomPolicyDefinition<Options>,
): (options: Options) => PolicyUse {
  const { name, inside, outside, create } = parseOptions(definitionSchema, definition, 'definePolicy');
  const build = (options: Options): Stage => {
    const handler = create(options);
    if (typeof handler === 'function')
      return { interceptors: [new CustomInterceptor(handler as PolicyHandler)] };
    throw new ConfigurationError(`The policy "${name}": create must return a function of (call, next).`);
  };
  return (options) => ({
    policy: {
      name,
      side: inside ? 'inside' : 'outside',
      neighbour: (inside ?? outside)!,
      build: () => build(options),
    },
  });
}
