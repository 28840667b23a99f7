import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleInit,
  type ValidationPipeOptions,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../../core/src/index.js';
import { Propagation, Runtime } from '../../../core/src/internal.js';
import { RouteGate } from '../admission/route-gate.js';
import { separateBackgroundRuns } from '../compat/background-runs.js';
import { enhanceGateways } from '../compat/gateways.js';
import { GlobalEnhancers } from '../compat/global-enhancers.js';
import { filterFieldResolvers, onSchema } from '../compat/graphql-options.js';
import { objectsHeldIn, providersOf } from '../compat/providers.js';
import { FailureReporter } from '../envelope/failure-reporter.js';
import { Propagator } from '../propagation/propagator.js';
import { GlobalExceptionFilter } from '../transports/global-exception.filter.js';
import { guardSubscriptions, type Schema } from '../transports/subscriptions.js';
import { createValidationPipe } from '../validation/validation.pipe.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';

export const MODULE_SETTINGS = Symbol('ResilienceModule settings');

/** Adds the filter, the guard and the pipe to the app, finds its clients, and ends every wait when the app closes. */
@Injectable()
export class Installer
  implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown, OnApplicationShutdown
{
  private readonly propagator: Propagator;
  private readonly removals: (() => void)[];

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) { validation }: { readonly validation?: boolean | ValidationPipeOptions },
    @Inject(GlobalExceptionFilter) filter: GlobalExceptionFilter,
    @Inject(FailureReporter) private readonly reporter: FailureReporter,
    @Inject(RouteGate) private readonly gate: RouteGate,
    @Inject(GlobalEnhancers) enhancers: GlobalEnhancers,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {
    if (providersOf(modules, Installer).length > 1) {
      throw new ConfigurationError(
        'ResilienceModule.forRoot() is imported more than once; it is global, so keep the one in the root module.',
      );
    }

    this.propagator = new Propagator(runtime.stateOf(Propagation), modules);
    this.removals = [
      () => this.propagator.stop(),
      enhanceGateways(modules, 'interceptor', new ResilienceInterceptor()),
      ...separateBackgroundRuns(modules),
      runtime.unawaitedFailures.reportTo(
        (error, label) => reporter.alert(error, label),
        runtime.settings.watch !== false,
      ),
    ];
    if (reporter.hasFilter) {
      // As an APP_FILTER, ours would outrank the app's own.
      enhancers.addFilter(filter);
      this.removals.push(enhanceGateways(modules, 'filter', filter));
    }
    if (gate.isNeeded) enhancers.addGuard(gate);
    if (validation) enhancers.addPipe(createValidationPipe(validation === true ? {} : validation));
  }

  // A global module starts first, so this comes before the schema is built.
  async onModuleInit(): Promise<void> {
    if (this.reporter.hasFilter) {
      filterFieldResolvers(this.modules);
      onSchema<Schema>(this.modules, (schema) => guardSubscriptions(schema, this.reporter));
    }
    this.gate.shedder?.loopDelay.start();
    await this.findClients();
  }

  /** Searches again, for the clients that providers make as they start. */
  onApplicationBootstrap(): Promise<void> {
    return this.findClients();
  }

  beforeApplicationShutdown(): void {
    this.runtime.closing.raise();
  }

  async onApplicationShutdown(): Promise<void> {
    const disposed = this.runtime.dispose();
    this.gate.shedder?.loopDelay.stop();
    for (const remove of this.removals) remove();
    await disposed;
  }

  private async findClients(): Promise<void> {
    this.propagator.findClients();
    await this.runtime.watchers?.findClients(objectsHeldIn(this.modules));
  }
}
