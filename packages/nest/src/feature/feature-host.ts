import type { ModulesContainer } from '@nestjs/core';
import type { ResilienceSnapshot } from '../../../core/src/index.js';
import { type Runtime, snapshotOf } from '../../../core/src/internal.js';
import type { RouteGate } from '../admission/route-gate.js';
import type { Binder } from '../binding/binder.js';
import type { GlobalEnhancers } from '../compat/global-enhancers.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import type { HttpExchange } from '../request/http-exchange.js';
import type { Feature, FeatureContext, FeatureHooks } from './feature.js';

type LifecycleHook = Exclude<keyof FeatureHooks, 'onRequest' | 'snapshot'>;

/** Makes the services of one app's features, and calls their hooks. */
export class FeatureHost implements FeatureContext {
  private readonly byFeature = new Map<Feature<object>, FeatureHooks>();
  /** In the order of the features, whichever was needed first. */
  private services: FeatureHooks[] = [];

  constructor(
    private readonly features: readonly Feature<object>[],
    readonly settings: object,
    readonly runtime: Runtime,
    readonly reporter: FailureReporter,
    readonly binder: Binder,
    readonly gate: RouteGate,
    readonly enhancers: GlobalEnhancers,
    readonly modules: ModulesContainer,
  ) {
    for (const feature of features) feature.setUp?.(this);
  }

  get<Service extends object>(feature: Feature<Service>): Service {
    if (!this.byFeature.has(feature)) {
      this.byFeature.set(feature, feature.create!(this));
      this.services = this.features.flatMap((each) => this.byFeature.get(each) ?? []);
    }
    return this.find(feature)!;
  }

  find<Service extends object>(feature: Feature<Service>): Service | undefined {
    return this.byFeature.get(feature) as Service | undefined;
  }

  snapshot(): ResilienceSnapshot {
    const parts = this.services.map((service) => service.snapshot?.());
    return Object.assign(snapshotOf(this.runtime), ...parts) as ResilienceSnapshot;
  }

  onRequest(exchange: HttpExchange): void {
    exchange.app = this;
    for (const service of this.services) service.onRequest?.(exchange);
  }

  onModuleInit(): Promise<void> {
    return this.callHook('onModuleInit');
  }

  onApplicationBootstrap(): Promise<void> {
    return this.callHook('onApplicationBootstrap');
  }

  onApplicationShutdown(): Promise<void> {
    return this.callHook('onApplicationShutdown');
  }

  /** Calls the hook on all services at once. One that fails does not cut the others short. */
  async callHook(hook: LifecycleHook): Promise<void> {
    const results = await Promise.allSettled(this.services.map(async (service) => service[hook]?.()));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }
}
