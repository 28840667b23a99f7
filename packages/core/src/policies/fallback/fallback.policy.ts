import { ConfigurationError } from '../../../../errors/src/index.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { FallbackInterceptor } from './fallback.interceptor.js';
import { fallbackKindOf, fallbackSchema, type ParsedFallback } from './fallback.options.js';
import { createSubstitute } from './substitute.js';

const MISSING = 'Its callers get 503 while the circuit is open. Add @Fallback, if anything else would do.';

export const fallbackPolicy: PolicyDefinition<ParsedFallback> = {
  name: 'fallback',
  order: 100,
  decorator: { name: 'Fallback', schema: fallbackSchema, isStackable: true },
  mayRepeatOrReplace: true,

  build({ spec, written }) {
    const place = spec.placeOf('fallback');
    const fallbacks = written.map(fallbackKindOf);
    if (fallbacks.filter((kind) => kind === 'stale').length > 1)
      throw new ConfigurationError(`${place}: stale is used more than once; keep one.`);

    const substitutes = written.map((options) => createSubstitute(options, place));
    return {
      interceptors: substitutes.length > 0 ? [new FallbackInterceptor(substitutes)] : [],
      settings: { fallbacks },
      // Cut off midway, it might be neither done nor safe to queue.
      outlivesCaller: fallbacks.includes('defer'),
      audit: {
        title: 'Fallback',
        summary: fallbacks.join(', then '),
        problems: (method) => ({
          fallback: method.has('circuitBreaker') && fallbacks.length === 0 && !method.isSupervised && MISSING,
        }),
      },
    };
  },
};
