import { overlay } from '../../../../options/src/internal.js';
import type { LimitDecision } from '../../fleet/store.js';
import { Revisables, type Revision } from '../../runtime/revision.js';
import type { Runtime } from '../../runtime/runtime.js';
import { demandOf, type Metering } from './demand.js';
import type { Limit } from './limit.js';
import { type ParsedRateLimit, rateOf } from './rate-limit.options.js';
import { Limits } from './rate-limit.policy.js';

/** A rate limit's decision on one request. */
export interface RequestDecision extends LimitDecision {
  /** The most that may start at once. */
  readonly burst: number;
}

/** A limit that guards no method, as on a route. It follows `configure` as an operation does. */
export class RequestLimit {
  readonly name: string;
  private readonly limit: Limit;
  private metering: Metering;

  constructor(runtime: Runtime, { name, ...inline }: ParsedRateLimit, label: string, place: string) {
    const resolve = (revision: Revision | undefined): [Limit, Metering] => {
      const configured = name === undefined ? undefined : runtime.policies.get(name)?.rateLimit;
      const options = overlay<ParsedRateLimit>(runtime.defaults.rateLimit, configured, inline);
      const resolved = {
        options,
        name,
        label: name ?? label,
        place,
        adopts: false,
        identity: this,
        revision,
      };
      return [runtime.stateOf(Limits).obtain(resolved, rateOf(options, place)), options];
    };
    [this.limit, this.metering] = resolve(undefined);
    this.name = this.limit.name;
    runtime.stateOf(Revisables).add({
      adopts: false,
      prepare: (revision) => {
        const [, metering] = resolve(revision);
        revision.commits.push(() => (this.metering = metering));
      },
    });
  }

  /** `undefined` if the request is exempt, and then its key is not asked for. */
  async take(request: unknown, keyOf: () => string): Promise<RequestDecision | undefined> {
    const demand = demandOf(this.limit, this.metering, { args: [request] });
    if (!demand) return undefined;
    const decision = this.limit.take(keyOf(), demand, 0);
    return { ...(decision instanceof Promise ? await decision : decision), burst: demand.rate.burst };
  }
}
