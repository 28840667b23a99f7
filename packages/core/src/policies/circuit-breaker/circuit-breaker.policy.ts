import { ConfigurationError } from '../../../../errors/src/index.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { Breakers } from './breakers.js';
import { auditBreaker } from './circuit-breaker.audit.js';
import { CircuitBreakerInterceptor } from './circuit-breaker.interceptor.js';
import {
  circuitBreakerSchema,
  circuitSettings,
  namedCircuitBreakerSchema,
  type ParsedCircuitBreaker,
} from './circuit-breaker.options.js';

export const circuitBreakerPolicy: PolicyDefinition<ParsedCircuitBreaker> = {
  name: 'circuitBreaker',
  order: 400,
  decorator: { name: 'CircuitBreaker', schema: namedCircuitBreakerSchema },
  namedSchema: circuitBreakerSchema,
  callsDependency: true,
  namesOperation: true,
  state: Breakers,

  build(context) {
    if (!context.isOn) return { audit: auditBreaker(undefined) };
    const resolved = context.resolve();
    const { options, name, place } = resolved;
    if (context.written[0]?.shared && name === undefined) {
      throw new ConfigurationError(
        `${place}: shared needs a name, by which the processes know the circuit; add one.`,
      );
    }
    const settings = circuitSettings(options, place);
    const breaker = context.runtime.stateOf(Breakers).registry.obtain(resolved, settings);
    const circuitBreaker = { ...settings, name: breaker.name };
    return {
      interceptors: [new CircuitBreakerInterceptor(breaker, options.key)],
      names: [breaker.name],
      settings: { circuitBreaker },
      audit: auditBreaker(circuitBreaker),
    };
  },
};
