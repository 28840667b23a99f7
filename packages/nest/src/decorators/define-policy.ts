import type { CustomPolicyDefinition, PolicyUse } from '../../../core/src/index.js';
import { customPolicy } from '../../../core/src/internal.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/**
 * Makes a decorator from a function of the call and `next`. What the decorator returns also goes in the `use`
 * option of `createPolicy` and `execute`.
 */
export function definePolicy<Options = void>(
  definition: CustomPolicyDefinition<Options>,
): (options: Options) => AsyncMethodDecorator & PolicyUse {
  const withOptions = customPolicy(definition);
  return (options) => {
    const { policy } = withOptions(options);
    const decorator = declare(policy.name, undefined, (spec) => ({
      ...spec,
      extraPolicies: [...(spec.extraPolicies ?? []), policy],
    }));
    return Object.assign(decorator, { policy });
  };
}
