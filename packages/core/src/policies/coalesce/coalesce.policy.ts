import { ConfigurationError } from '../../../../errors/src/index.js';
import { RequestFollowing } from '../../context/scope.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { streamRefusal } from '../../streams/stream.js';
import * as lazy from './coalesce.lazy.js';
import { coalesceSchema, namedCoalesceSchema, type ParsedCoalesce } from './coalesce.options.js';

const UNLIMITED =
  'Its shared run has no limit of its own, so new callers can keep a hung one alive. Add @Timeout.';

/** Inside the fallback and the total timeout, which each caller keeps for itself. */
export const coalescePolicy: PolicyDefinition<ParsedCoalesce> = {
  name: 'coalesce',
  order: 250,
  decorator: { name: 'Coalesce', schema: namedCoalesceSchema },
  namedSchema: coalesceSchema,
  callsDependency: true,
  mayRepeatOrReplace: true,

  build(context) {
    if (!context.isOn) return { audit: { title: 'Coalesce', summary: undefined } };
    const { options, label, place } = context.resolve();
    if (context.spec.isStream) throw streamRefusal(place);
    if (!options.key) {
      throw new ConfigurationError(
        `${place}: key is missing; use a function that names all that the result depends on, the tenant or user ` +
          "included, as in { key: (id) => `${tenantId()}:${id}` }. If all callers may share it, use { key: () => 'all' }.",
      );
    }
    context.runtime.stateOf(RequestFollowing);
    return {
      interceptors: [new lazy.CoalesceInterceptor(label, options.key)],
      names: [label],
      settings: { coalesce: { name: label } },
      audit: {
        title: 'Coalesce',
        summary: 'by key',
        problems: ({ timeout }) => ({ timeout: timeout.attempt === Infinity && UNLIMITED }),
      },
    };
  },
};
