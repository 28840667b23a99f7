import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { FailWhenInterceptor } from './fail-when.interceptor.js';
import { failWhenSchema, type ParsedFailWhen } from './fail-when.options.js';

const UNUSED =
  'It makes a value a failure, and no policy acts on that. Add @Retry, @CircuitBreaker or @Fallback.';

export const failWhenPolicy: PolicyDefinition<ParsedFailWhen> = {
  name: 'failWhen',
  order: 750,
  decorator: { name: 'FailWhen', schema: failWhenSchema },
  namedSchema: failWhenSchema,

  build(context) {
    const test = context.isOn ? context.resolve().options.test : undefined;
    if (!test) return { audit: { title: 'Fail when', summary: undefined } };
    return {
      interceptors: [new FailWhenInterceptor(test)],
      audit: {
        title: 'Fail when',
        summary: 'your own test',
        problems: (method) => ({
          transient: !['retry', 'circuitBreaker', 'fallback'].some((policy) => method.has(policy)) && UNUSED,
        }),
      },
    };
  },
};
