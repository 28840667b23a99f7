import { ConfigurationError } from '../../../../errors/src/index.js';
import { formatDuration } from '../../../../platform/src/internal.js';
import type { PolicyDefinition, StageAudit } from '../../operation/policy-definition.js';
import { StateRegistry } from '../../runtime/state-registry.js';
import { streamRefusal } from '../../streams/stream.js';
import * as lazy from './hedge.lazy.js';
import { hedgeSchema, type HedgeSettings, namedHedgeSchema, type ParsedHedge } from './hedge.options.js';
import type { Hedging } from './hedging.js';

const TOO_LATE = 'Its hedge would start only after its timeout. Lower after.';

class Hedgings extends StateRegistry<HedgeSettings, Hedging> {
  constructor() {
    super('hedge', (label, settings) => new lazy.Hedging(label, settings));
  }
}

export const hedgePolicy: PolicyDefinition<ParsedHedge> = {
  name: 'hedge',
  order: 350,
  decorator: { name: 'Hedge', schema: namedHedgeSchema },
  namedSchema: hedgeSchema,
  callsDependency: true,
  mayRepeatOrReplace: true,

  build(context) {
    const { spec, isOn, written, runtime } = context;
    const off = { audit: { title: 'Hedge', summary: undefined } };
    // A named policy serves a dependency's reads and writes alike, and hedges only those that it may.
    if (!isOn || (written.length === 0 && (!spec.idempotent || spec.isStream))) return off;
    const resolved = context.resolve();
    if (spec.isStream) throw streamRefusal(resolved.place);
    if (!spec.idempotent) {
      throw new ConfigurationError(
        `${resolved.place}: it runs the method twice at once; if that does no harm, add idempotent: true.`,
      );
    }
    const { after = { percentile: 95 }, maxExtra = 1 } = resolved.options;
    const settings: HedgeSettings = { after, maxExtra };
    const hedging = runtime.stateOf(Hedgings).obtain(resolved, settings);
    return {
      interceptors: [new lazy.HedgeInterceptor(hedging)],
      names: [hedging.name],
      settings: { hedge: { ...settings, name: hedging.name } },
      audit: auditOf(settings),
    };
  },
};

function auditOf({ after, maxExtra }: HedgeSettings): StageAudit {
  return {
    title: 'Hedge',
    summary: `${maxExtra} more after ${'ms' in after ? formatDuration(after.ms) : `p${after.percentile}`}`,
    problems: ({ timeout }) => ({
      timeout: 'ms' in after && after.ms >= Math.min(timeout.attempt, timeout.total) && TOO_LATE,
    }),
  };
}
