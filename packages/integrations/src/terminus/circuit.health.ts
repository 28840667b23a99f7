import { Inject, Injectable } from '@nestjs/common';
import { type CircuitState, ResilienceService } from '../../../nest/src/index.js';

/** What Terminus expects of an indicator. */
export type CircuitHealth<Name extends string> = Record<
  Name,
  { readonly status: 'up' | 'down'; readonly circuit: CircuitState; readonly openKeys?: number }
>;

/** Shows a named circuit in a Terminus health check. Add it to your health module's providers. */
@Injectable()
export class CircuitHealthIndicator {
  constructor(@Inject(ResilienceService) private readonly resilience: ResilienceService) {}

  /** An open circuit is `'up'` unless `failWhenOpen` is set: restarting this process would not mend its dependency. */
  check<const Name extends string>(
    name: Name,
    { failWhenOpen = false }: { readonly failWhenOpen?: boolean } = {},
  ): CircuitHealth<Name> {
    const { state: circuit } = this.resilience.breaker(name);
    const keyed = this.resilience
      .snapshot()
      .circuits.filter((each) => each.name === name && each.key !== undefined);
    const status = failWhenOpen && circuit === 'open' ? 'down' : 'up';
    const openKeys =
      keyed.length > 0 ? { openKeys: keyed.filter(({ state }) => state === 'open').length } : {};
    return { [name]: { status, circuit, ...openKeys } } as CircuitHealth<Name>;
  }
}
