import {
  type BeforeApplicationShutdown,
  Inject,
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/src/index.js';
import { Runtime } from '../../core/src/internal.js';
import { GlobalExceptionFilter } from '../../nest/src/index.js';
import {
  createValidationPipe,
  enhanceGateways,
  FailureReporter,
  filterFieldResolvers,
  GlobalEnhancers,
  guardSubscriptions,
  objectsHeldIn,
  onSchema,
  providersOf,
  RouteGate,
  type Schema,
  separateBackgroundRuns,
} from '../../nest/src/internal.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';
import { MODULE_SETTINGS, type ModuleSettings } from './resilience.options.js';

/** Adds the filter, the guard and the pipe to the app, and ends every wait when the app closes. */
@Injectable()
export class Installer
  implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown, OnApplicationShutdown
{
  private readonly hasFilter: boolean;
  private readonly removals: (() => void)[];

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) { errors, validation }: ModuleSettings,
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

    this.removals = [
      enhanceGateways(modules, 'interceptor', new ResilienceInterceptor()),
      ...separateBackgroundRuns(modules),
      runtime.unawaitedFailures.reportTo((error, label) => reporter.alert(error, label)),
    ];
    this.hasFilter = errors?.filter !== false;
    if (this.hasFilter) {
      // As an APP_FILTER, ours would outrank the app's own.
      enhancers.addFilter(filter);
      this.removals.push(enhanceGateways(modules, 'filter', filter));
    }
    if (gate.isNeeded) enhancers.addGuard(gate);
    if (validation) enhancers.addPipe(createValidationPipe(validation === true ? {} : validation));
  }

  // A global module starts first, so this comes before the schema is built.
  async onModuleInit(): Promise<void> {
    if (this.hasFilter) {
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

  onApplicationShutdown(): void {
    this.runtime.dispose();
    this.gate.shedder?.loopDelay.stop();
    for (const remove of this.removals) remove();
  }

  private async findClients(): Promise<void> {
    await this.runtime.watchers?.findClients(objectsHeldIn(this.modules));
  }
}
