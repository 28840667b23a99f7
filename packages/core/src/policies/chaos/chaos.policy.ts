import { firstFound } from '../../../../platform/src/internal.js';
import type { Interceptor } from '../../operation/interceptor.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { Chaos } from './chaos.js';

/** Innermost, so that a fault stands in for the method. Without `chaos: true` it adds nothing. */
export const chaosPolicy: PolicyDefinition = {
  name: 'chaos',
  order: 800,
  state: Chaos,

  build({ runtime, spec, outer }) {
    const chaos = runtime.stateOf(Chaos);
    if (!chaos.isAllowed) return {};
    const names = [spec.operation, spec.policy, ...outer.flatMap((stage) => stage.names)];
    const targets = [...new Set(names)].filter((name) => name !== undefined);
    chaos.addTargets(
      targets,
      firstFound(outer, (stage) => stage.capacity),
    );
    const intercept: Interceptor['intercept'] = (attempt, next) => {
      chaos.faultFor(targets)?.afflict(attempt);
      return next(attempt);
    };
    return { interceptors: [{ intercept }] };
  },
};
