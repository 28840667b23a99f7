import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService, ModulesContainer } from '@nestjs/core';
import type { HealthIndicatorStatus } from '@nestjs/terminus';
import type { CircuitState } from '../../../core/src/index.js';
import { ResilienceService } from '../../../module/src/index.js';

/** What Terminus expects of an indicator. */
export type CircuitHealth<Name extends string> = Record<
  Name,
  { readonly status: HealthIndicatorStatus; readonly circuit: CircuitState; readonly openKeys?: number }
>;

/** Shows a named circuit in a Terminus health check. Add it to your health module's providers. */
@Injectable()
export class CircuitHealthIndicator {
  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  /** An open circuit is `'degraded'`, or `'up'` before Terminus 12, unless `failWhenOpen` is set: restarting this process would not fix its dependency. */
  check<const Name extends string>(
    name: Name,
    { failWhenOpen = false }: { readonly failWhenOpen?: boolean } = {},
  ): CircuitHealth<Name> {
    const { state: circuit } = this.resilience.breaker(name);
    const keyed = this.resilience
      .snapshot()
      .circuits.filter((each) => each.name === name && each.key !== undefined);
    const status = circuit === 'open' ? this.statusWhenOpen(failWhenOpen) : 'up';
    const openKeys =
      keyed.length > 0 ? { openKeys: keyed.filter(({ state }) => state === 'open').length } : {};
    return { [name]: { status, circuit, ...openKeys } } as CircuitHealth<Name>;
  }

  private statusWhenOpen(failWhenOpen: boolean): string {
    if (failWhenOpen) return 'down';
    // The service is looked up, since Terminus 12 cannot be required from CommonJS everywhere.
    const providers = new DiscoveryService(this.modules).getProviders();
    const service = providers.find(({ name }) => name === 'HealthIndicatorService')?.instance as
      { check(key: string): object } | undefined;
    return service && 'degraded' in service.check('circuit') ? 'degraded' : 'up';
  }
}
